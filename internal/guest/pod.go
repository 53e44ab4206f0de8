//go:build linux

package guest

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/internal/guest/network"
	"github.com/sbx/sbx/internal/guest/protocol"
)

const (
	// captureNote tells the pod's later containers why connections are not captured.
	captureNote = protocol.BinaryFolder + "/capture-error"
	tokenFolder = "/var/run/secrets/kubernetes.io" //nolint:gosec // a place where none may be
)

// runInPod runs one of the commands of a Kubernetes pod.
func runInPod(command string, arguments []string) error {
	switch count := len(arguments); {
	case command == protocol.PodIsolate && count == 0:
		return isolatePod()
	case command == protocol.PodSeed && count >= 2:
		return seedPod(arguments[0], arguments[1], arguments[2:])
	case command == protocol.PodInit && count == 1:
		return bootPod(arguments[0])
	case command == protocol.PodConfirm && count == 0:
		return confirmPod()
	case command == protocol.PodKeep && count == 1:
		return keepFiles(arguments[0])
	}
	return fmt.Errorf("there is no command %q with these arguments", command)
}

func isolatePod() error {
	if err := requireInit(); err != nil {
		return err
	}
	_, noNote := os.Stat(protocol.ShowAddressNote)
	if err := network.Isolate(noNote == nil); err != nil {
		return err
	}
	if err := network.InstallCapture(); err != nil {
		return os.WriteFile(captureNote, []byte(err.Error()), 0o444)
	}
	return nil
}

// checkNoWayOut looks at the pod as it turned out, whatever its spec says.
func checkNoWayOut() error {
	if err := network.CheckIsolated(); err != nil {
		return fmt.Errorf("there is a way out: %w", err)
	}
	for capability, name := range map[uintptr]string{unix.CAP_NET_ADMIN: "NET_ADMIN", unix.CAP_NET_RAW: "NET_RAW", unix.CAP_SYS_ADMIN: "SYS_ADMIN"} {
		if bounded, err := unix.PrctlRetInt(unix.PR_CAPBSET_READ, capability, 0, 0, 0); err != nil || bounded == 1 {
			return fmt.Errorf("there may be a way out: the sandbox has the capability %s", name)
		}
	}
	mounts, err := mountPoints()
	for _, mount := range mounts {
		if inAny(mount, tokenFolder, "/run/secrets/kubernetes.io") {
			return errors.New("the sandbox has a service account's token")
		}
	}
	return err
}

func bootPod(generation string) error {
	if err := errors.Join(requireInit(), checkNoWayOut()); err != nil {
		return err
	}
	unix.Umask(0o022)
	if err := restoreFiles(generation); err != nil {
		return err
	}
	forgetCluster()
	heedStopSignals()
	captureError, _ := os.ReadFile(captureNote) // there is none where capture works
	if err := serve(transportRelay, string(captureError), false); err != nil {
		return err
	}
	_ = unix.Kill(-1, unix.SIGKILL) // whatever has ignored the stop would write on
	return keepFiles(generation)
}

// forgetCluster drops the kubelet's variables, by which clients would look for a token and a server that are not there.
func forgetCluster() {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "KUBERNETES_SERVICE_") || strings.HasPrefix(name, "KUBERNETES_PORT") {
			_ = os.Unsetenv(name) // it is a valid name
		}
	}
}

// heedStopSignals is for images with a STOPSIGNAL, which a node sends in place of SIGTERM.
// Missing it would lose the sandbox's files. SIGHUP is left out, since packages send it to PID 1.
func heedStopSignals() {
	const systemdHalt, systemdPowerOff = syscall.Signal(37), syscall.Signal(38)
	other := make(chan os.Signal, 1)
	signal.Notify(other, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2, unix.SIGWINCH, unix.SIGPWR, systemdHalt, systemdPowerOff)
	go func() {
		<-other
		_ = unix.Kill(os.Getpid(), unix.SIGTERM) // a process may always signal itself
	}()
}

// confirmPod waits for as long as the container lasts: restoring its files may take minutes.
func confirmPod() error {
	if err := checkNoWayOut(); err != nil {
		return err
	}
	for {
		if _, err := os.Lstat(relaySocket); !errors.Is(err, syscall.ENOENT) {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
}
