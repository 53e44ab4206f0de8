//go:build !linux

package splice

import "syscall"

func between(_, _ syscall.Conn) error { return nil }
