//go:build linux

package guest_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/sbx/sbx/internal/guest"
	"github.com/sbx/sbx/internal/guest/client"
	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/stream"
)

// sandbox is a real server and client in this process. Under root, its agent
// is another user.
type sandbox struct {
	*client.Client
	t        testing.TB
	ctx      context.Context
	server   *guest.Server
	uid      int
	folder   string
	root     string
	shutdown func()
}

func newSandbox(t testing.TB) *sandbox {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	t.Cleanup(cancel)
	s := &sandbox{t: t, ctx: ctx, uid: os.Getuid(), folder: t.TempDir()}
	gid := os.Getgid()
	if s.uid == 0 {
		s.uid, gid = 4321, 4322
	}
	root := t.TempDir()
	s.root = root
	must(t, os.Chmod(filepath.Dir(root), 0o755))
	must(t, os.Chown(s.folder, s.uid, gid))
	must(t, os.Mkdir(root+"/etc", 0o755))
	must(t, os.WriteFile(root+"/etc/passwd", fmt.Appendf(nil, "agent:x:%d:%d::/home/agent:/bin/bash\n", s.uid, gid), 0o644))
	var err error
	s.server, err = guest.NewServer(guest.Options{Root: root, Environment: []string{"PATH=/usr/bin:/bin", "HOME=/root", "A=image", "B=image"}})
	must(t, err)
	s.shutdown = sync.OnceFunc(func() { s.server.Shutdown(3 * time.Second) })
	t.Cleanup(s.shutdown)
	s.connect(nil)
	return s
}

func (s *sandbox) connect(egress func(net.Conn)) {
	s.t.Helper()
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	must(s.t, err)
	var conns [2]net.Conn
	for i, end := range ends {
		file := os.NewFile(uintptr(end), "")
		conns[i], err = net.FileConn(file)
		must(s.t, err)
		must(s.t, file.Close())
	}
	go func() { _ = s.server.Serve(conns[0]) }()
	connected, err := client.Connect(s.ctx, conns[1], egress)
	must(s.t, err)
	s.Client = connected
	s.t.Cleanup(func() { _ = connected.Close() })
}

func shell(script string) protocol.ProcessSpec {
	return protocol.ProcessSpec{Command: []string{"sh", "-c", script}, Dir: "/", Stdin: true}
}

func terminal(script string) protocol.ProcessSpec {
	spec := shell(script)
	spec.TTY, spec.Size = true, stream.Size{Rows: 31, Columns: 101}
	return spec
}

// start starts a process and returns a way to dial it.
func (s *sandbox) start(spec protocol.ProcessSpec) func(context.Context) (io.ReadWriteCloser, error) {
	s.t.Helper()
	id, err := s.Start(s.ctx, spec)
	must(s.t, err)
	return func(ctx context.Context) (io.ReadWriteCloser, error) { return s.Attach(ctx, id) }
}

type outcome struct {
	code int
	err  error
}

func runInBackground(ctx context.Context, session stream.Session) <-chan outcome {
	finished := make(chan outcome, 1)
	go func() {
		code, err := session.Run(ctx)
		finished <- outcome{code, err}
	}()
	return finished
}

func (s *sandbox) eventually(what string, condition func() bool) {
	s.t.Helper()
	for !condition() {
		if s.ctx.Err() != nil {
			s.t.Fatalf("timed out waiting until %s", what)
		}
		time.Sleep(2 * time.Millisecond)
	}
}

func (s *sandbox) awaitText(output *screen, text string) {
	s.t.Helper()
	s.eventually("the output has "+text, func() bool { return strings.Contains(output.String(), text) })
}

// screen is a buffer that can be read while it is written.
type screen struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (s *screen) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.buffer.Write(data)
}

func (s *screen) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.buffer.String()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
