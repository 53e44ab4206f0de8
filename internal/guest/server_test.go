//go:build linux

package guest_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sbx/sbx/internal/guest"
	"github.com/sbx/sbx/internal/guest/protocol"
)

func TestFiles(t *testing.T) {
	s := newSandbox(t)
	large := bytes.Repeat([]byte("0123456789"), 3<<20)
	must(t, os.WriteFile(s.folder+"/target", nil, 0o644))
	must(t, os.Symlink("target", s.folder+"/link"))
	files := []protocol.File{
		{Path: s.folder + "/é x/large", Content: large, Mode: 0o750},
		{Path: s.folder + "/é x/large", Content: []byte("unwanted"), OnlyIfMissing: true},
		{Path: s.folder + "/link", Content: []byte("through")},
	}
	for i := range 2000 {
		files = append(files, protocol.File{Path: fmt.Sprintf("%s/many/%04d", s.folder, i)})
	}
	must(t, s.WriteFiles(s.ctx, files))

	for path, want := range map[string][]byte{"/é x/large": large, "/target": []byte("through"), "/many/1999": {}} {
		if got, err := s.ReadFile(s.ctx, s.folder+path, int64(len(want))); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s: %d bytes, error %v", path, len(got), err)
		}
	}
	var status syscall.Stat_t
	if must(t, syscall.Stat(files[0].Path, &status)); int(status.Uid) != s.uid || status.Mode&0o7777 != 0o750 {
		t.Errorf("owner %d, mode %o", status.Uid, status.Mode)
	}
	if _, err := s.ReadFile(s.ctx, s.folder+"/absent", 1); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gave %v", err)
	}
	must(t, syscall.Mkfifo(s.folder+"/fifo", 0o644))
	for path, want := range map[string]string{"/target": "limit", "/fifo": "not a regular file"} {
		if _, err := s.ReadFile(s.ctx, s.folder+path, 3); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v", path, err)
		}
	}

	inside, err := s.Folder(s.ctx, s.folder+"/many")
	must(t, err)
	outside, err := protocol.ReadFolder(s.folder + "/many")
	must(t, err)
	if !inside.ModTime.Equal(outside.ModTime) || !slices.Equal(inside.Names, outside.Names) || inside.Names[255] != "0255" || len(inside.Names) != 256 {
		t.Errorf("inside %v, outside %v", inside, outside)
	}

	must(t, os.Mkdir(s.folder+"/locked", 0o555))
	err = s.WriteFiles(s.ctx, []protocol.File{{Path: s.folder + "/locked/file", Content: large}})
	if err == nil || !strings.Contains(err.Error(), "locked/file in the sandbox as agent: permission denied") {
		t.Errorf("writing beyond the user's rights gave %v", err)
	}
}

func TestStartup(t *testing.T) {
	s := newSandbox(t)
	if hello := s.Hello(); hello.Ready || hello.Version != protocol.Version {
		t.Fatal(hello)
	}
	step := func(script string, background bool) protocol.StartupStep {
		spec := shell(script)
		spec.Dir = s.folder
		return protocol.StartupStep{ProcessSpec: spec, Background: background}
	}
	const untilEnd = "while [ -d $PWD ]; do sleep 0.05; done"
	must(t, s.Startup(s.ctx, []protocol.StartupStep{
		step(untilEnd, true),
		step(untilEnd+" &", false),
		step("until [ -e go ]; do sleep 0.01; done; seq 500000; echo why >&2; exit 4", false),
		step("touch skipped", false),
	}))
	must(t, s.Startup(s.ctx, []protocol.StartupStep{step("touch skipped", false)}))
	if status, err := s.StartupStatus(s.ctx, 0); err != nil || status.Done {
		t.Fatal(status, err)
	}

	earlier := s.Client
	s.connect(nil)
	<-earlier.Done()
	must(t, os.WriteFile(s.folder+"/go", nil, 0o644))
	status, err := s.StartupStatus(s.ctx, time.Minute)
	if err != nil || !status.Done || len(status.Failures) != 1 || !s.Hello().Ready {
		t.Fatal(status, err, s.Hello())
	}
	if f := status.Failures[0]; f.Index != 2 || f.ExitCode != 4 || !strings.HasSuffix(f.Output, "500000\nwhy\n") || len(f.Output) > 4096 {
		t.Error(f)
	}
	if syscall.Access(s.folder+"/skipped", 0) == nil {
		t.Error("a step ran that should not have")
	}
}

func TestRelayedEgress(t *testing.T) {
	s := newSandbox(t)
	if _, err := s.server.DialEgress(); err == nil {
		t.Fatal("a client with no egress accepted a connection")
	}
	s.connect(func(conn net.Conn) {
		defer conn.Close()
		request, _ := io.ReadAll(conn)
		_, _ = conn.Write(bytes.ToUpper(request))
	})
	conn, err := s.server.DialEgress()
	must(t, err)
	_, err = conn.Write([]byte("after half-close"))
	must(t, errors.Join(err, conn.CloseWrite()))
	if answer, err := io.ReadAll(conn); err != nil || string(answer) != "AFTER HALF-CLOSE" {
		t.Fatalf("%q, %v", answer, err)
	}

	var open []io.Closer
	for conn, err = s.server.DialEgress(); err == nil && len(open) < 600; conn, err = s.server.DialEgress() {
		open = append(open, conn)
	}
	if err == nil || !strings.Contains(err.Error(), "too many") {
		t.Fatalf("after %d connections: %v", len(open), err)
	}
	must(t, open[0].Close())
	s.eventually("a closed connection frees its place", func() bool {
		_, err := s.server.DialEgress()
		return err == nil
	})
}

func TestMainExplainsItsUsage(t *testing.T) {
	if err := guest.Main([]string{"init"}); err == nil || !strings.Contains(err.Error(), "usage") {
		t.Fatal(err)
	}
}
