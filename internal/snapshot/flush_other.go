//go:build !linux

package snapshot

import "syscall"

func flush(string) { _ = syscall.Sync() }
