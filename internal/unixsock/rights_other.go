//go:build !linux

package unixsock

import "syscall"

// RefuseDescriptors does nothing where sandboxes run on another kernel.
func RefuseDescriptors(syscall.Conn) (refused bool) { return false }
