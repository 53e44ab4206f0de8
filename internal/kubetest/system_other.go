//go:build !linux

package kubetest

import (
	"errors"
	"os/exec"
)

func runTied(*exec.Cmd) error         { return errors.ErrUnsupported }
func mountMemory(string, int64) error { return errors.ErrUnsupported }
func unmount(string)                  {}

type network struct{}

func newNetwork() (*network, error)         { return nil, errors.ErrUnsupported }
func (*network) close()                     {}
func (*network) inside(func() error) error  { return errors.ErrUnsupported }
func (*network) attach(int) (string, error) { return "", errors.ErrUnsupported }
