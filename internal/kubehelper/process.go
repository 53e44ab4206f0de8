package kubehelper

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/sbx/sbx/internal/unixsock"
)

// Helper starts sbx-kubernetes when it is first needed, and again if it has died.
type Helper struct {
	// Program returns its path, and Guest that of the guest for a GOARCH.
	Program func(context.Context) (string, error)
	Guest   func(ctx context.Context, arch string) (string, error)
	HomeID  string
	// Socket is a path in a private folder.
	Socket string

	mu sync.Mutex
	// lifeline is its standard input. It ends when that is closed, so also with the daemon.
	lifeline io.Closer
	ended    chan struct{}
	closed   bool
}

func (h *Helper) dial(ctx context.Context) (net.Conn, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return nil, errors.New("the daemon is ending")
	}
	if h.lifeline != nil {
		conn, err := unixsock.Dial(ctx, h.Socket)
		if !errors.Is(err, syscall.ECONNREFUSED) && !errors.Is(err, os.ErrNotExist) {
			return conn, err
		}
		h.end()
	}
	if err := h.start(ctx); err != nil {
		return nil, fmt.Errorf("start the Kubernetes helper: %w", err)
	}
	return unixsock.Dial(ctx, h.Socket)
}

func (h *Helper) start(ctx context.Context) error {
	program, err := h.Program(ctx)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(h.Socket), 0o700); err != nil {
		return err
	}
	listener, err := unixsock.Listen(h.Socket)
	if err != nil {
		return err
	}
	listener.SetUnlinkOnClose(false)
	defer listener.Close()
	file, err := listener.File()
	if err != nil {
		return err
	}
	defer file.Close()
	command := exec.CommandContext(context.WithoutCancel(ctx), program, h.HomeID)
	command.Dir, command.Stderr, command.ExtraFiles = "/", os.Stderr, []*os.File{file}
	lifeline, err := command.StdinPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		return err
	}
	ended := make(chan struct{})
	h.lifeline, h.ended = lifeline, ended
	go func() {
		_ = command.Wait() // its calls report a failure
		close(ended)
	}()
	return nil
}

func (h *Helper) end() {
	if h.lifeline != nil {
		_ = h.lifeline.Close()
		<-h.ended
		h.lifeline = nil
		_ = os.Remove(h.Socket) // the next start replaces it
	}
}

// Close ends the helper for good. Pods carry on.
func (h *Helper) Close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
	h.end()
}
