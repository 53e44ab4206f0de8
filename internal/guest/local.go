//go:build linux

package guest

import (
	"fmt"
	"os"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/internal/guest/network"
	"github.com/sbx/sbx/internal/guest/sudo"
	"github.com/sbx/sbx/internal/stage"
)

// serveLocal is the stage that follows [bootLocal].
const serveLocal = "serve-local"

// bootLocal is boot under bubblewrap, which leaves the bounding set full and the ambient one set.
func bootLocal() error {
	if err := requireInit(); err != nil {
		return err
	}
	var captureError string
	if err := network.InstallCapture(); err != nil {
		captureError = err.Error()
	}
	runtime.LockOSThread()
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	err := unix.Capget(&header, &sets[0])
	if sets[0].Inheritable, sets[1].Inheritable = 0, 0; err == nil {
		err = unix.Capset(&header, &sets[0])
	}
	if err != nil {
		return fmt.Errorf("drop inheritable capabilities: %w", err)
	}
	kept := stage.Capabilities()
	return reexecuteWithout(slices.DeleteFunc(allCapabilities(), func(capability int) bool { return kept[capability] != "" }), serveLocal, captureError)
}

// Sudo is the guest under the name sudo. It returns only if it could run nothing.
func Sudo(arguments []string) error {
	code, err := sudo.Run(arguments)
	if err == nil {
		os.Exit(code)
	}
	return err
}
