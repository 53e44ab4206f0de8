//go:build !linux

package userns

import (
	"context"
	"errors"
	"syscall"
	"time"
)

// [Check] refuses these systems, so nothing here is reached.

func attributes(bool) *syscall.SysProcAttr { return nil }

// Running needs Linux.
func (p Process) Running() (bool, error) { return false, errors.ErrUnsupported }

// Wait needs Linux.
func (p Process) Wait(context.Context) error { return errors.ErrUnsupported }

// End needs Linux.
func (p Process) End(context.Context, time.Duration) error { return errors.ErrUnsupported }
