package launcher

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gofrs/flock"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/home"
	"github.com/sbx/sbx/internal/unixsock"
)

// selfReport is what the stand-in daemon tells each client.
type selfReport struct {
	PID, Group int
	Dir        string
	Environ    []string
}

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == "daemon" {
		if err := standIn(); err != nil {
			fmt.Fprintln(os.Stderr, "Error:", err)
			os.Exit(1)
		}
		return
	}
	os.Exit(m.Run())
}

// standIn is a daemon that ends when a client sends it a byte.
func standIn() error {
	h, err := home.Locate(os.Getenv)
	if err != nil {
		return err
	}
	held := flock.New(h.DaemonLock())
	if mine, err := held.TryLock(); !mine {
		return err
	}
	defer held.Close()
	listener, err := unixsock.Listen(h.DaemonSocket())
	if err != nil {
		return err
	}
	dir, _ := os.Getwd()
	for {
		conn, err := listener.Accept()
		if err != nil {
			return nil
		}
		go func() {
			defer conn.Close()
			_ = json.NewEncoder(conn).Encode(selfReport{os.Getpid(), syscall.Getpgrp(), dir, os.Environ()})
			if n, _ := conn.Read(make([]byte, 1)); n > 0 {
				_ = listener.Close()
			}
		}()
	}
}

func newLauncher(t *testing.T) Launcher {
	l := Launcher{
		Home:    home.Home{Folder: filepath.Join(t.TempDir(), strings.Repeat("long é ", 20))},
		Environ: []string{"SBX_HOME=relative", "GORACE=atexit_sleep_ms=0", "https_proxy=p", "ANTHROPIC_API_KEY=k", "GOOGLE_API_KEY=k"},
	}
	t.Cleanup(func() { stop(t, l) })
	return l
}

func stop(t *testing.T, l Launcher) bool {
	wasRunning, err := l.Stop(context.Background(), func(ctx context.Context) error {
		conn, err := l.Dial(ctx)
		if err != nil {
			return err
		}
		defer conn.Close()
		_, err = conn.Write([]byte{0})
		return err
	})
	if err != nil {
		t.Error(err)
	}
	return wasRunning
}

func connect(t *testing.T, l Launcher) (report selfReport) {
	conn, err := l.Connect(t.Context())
	if err == nil {
		err = errors.Join(json.NewDecoder(conn).Decode(&report), conn.Close())
	}
	if err != nil {
		t.Error(err)
	}
	return report
}

func TestTwentyCallersShareOneDetachedDaemon(t *testing.T) {
	l := newLauncher(t)
	reports := make([]selfReport, 20)
	var callers sync.WaitGroup
	for i := range reports {
		callers.Go(func() { reports[i] = connect(t, l) })
	}
	callers.Wait()
	want := []string{"SBX_HOME=" + l.Home.Folder, "GORACE=atexit_sleep_ms=0", "https_proxy=p"}
	for _, got := range reports {
		if got.PID != reports[0].PID || got.Group != got.PID || got.Dir != "/" || !slices.Equal(got.Environ, want) {
			t.Fatalf("got %+v after %+v", got, reports[0])
		}
	}
}

func TestStopLeavesRoomForASuccessor(t *testing.T) {
	l := newLauncher(t)
	if stop(t, l) {
		t.Error("stopped a daemon that was never started")
	}
	first := connect(t, l)
	if !stop(t, l) || stop(t, l) {
		t.Error("only the first stop should find a daemon")
	}
	if _, err := l.Dial(t.Context()); !errors.Is(err, ErrNotRunning) {
		t.Errorf("dialling a stale socket: %v", err)
	}
	if connect(t, l).PID == first.PID {
		t.Error("the stopped daemon answered")
	}
}

func TestDaemonHoldsNoInheritedPipe(t *testing.T) {
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	inheritable, err := syscall.Dup(int(writer.Fd()))
	if err != nil {
		t.Fatal(err)
	}
	connect(t, newLauncher(t))
	_, _ = writer.Close(), syscall.Close(inheritable)
	_ = reader.SetReadDeadline(time.Now().Add(10 * time.Second))
	if _, err := io.ReadAll(reader); err != nil {
		t.Errorf("the pipe is still open: %v", err)
	}
}

func TestFailureToStartIsShownOnce(t *testing.T) {
	l := newLauncher(t)
	l.Command = []string{"/bin/sh", "-c", "echo 'Error: the disk is full' >&2; exit 1"}
	for range 2 {
		if _, err := l.Connect(t.Context()); err == nil || err.Error() != "the daemon could not start: the disk is full" || hint.Of(err) == "" {
			t.Errorf("got %v", err)
		}
	}
}
