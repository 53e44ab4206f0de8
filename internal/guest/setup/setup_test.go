//go:build linux

package setup

import (
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sbx/sbx/internal/guest/protocol"
)

// image is a root folder. Its files are given as content, "->target" or, with a final slash, folders.
type image struct {
	t    *testing.T
	root string
}

func newImage(t *testing.T, files map[string]string) image {
	i := image{t, t.TempDir()}
	for path, content := range files {
		i.must(os.MkdirAll(filepath.Dir(i.root+path), 0o755))
		if target, isLink := strings.CutPrefix(content, "->"); isLink {
			i.must(os.Symlink(target, i.root+path))
		} else if !strings.HasSuffix(path, "/") {
			i.must(os.WriteFile(i.root+path, []byte(content), 0o644))
		}
	}
	return i
}

func (i image) must(err error) {
	i.t.Helper()
	if err != nil {
		i.t.Fatal(err)
	}
}

func (i image) read(path string) string {
	content, _ := os.ReadFile(i.root + path)
	return string(content)
}

// snapshot describes everything under folder closely enough to show any change.
func (i image) snapshot(folder string) map[string]string {
	files := map[string]string{}
	i.must(filepath.Walk(i.root+folder, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			status := info.Sys().(*syscall.Stat_t)
			files[path] = fmt.Sprint(status.Ino, status.Uid, status.Gid, status.Mode, status.Mtim)
		}
		return err
	}))
	return files
}

// apply also checks that a second application changes nothing.
func (i image) apply(wanted protocol.Setup) {
	i.t.Helper()
	i.must(Apply(i.root, "/opt/npm", wanted))
	before := i.snapshot("")
	i.must(Apply(i.root, "/opt/npm", wanted))
	if !maps.Equal(before, i.snapshot("")) {
		i.t.Error("a second Apply changed something")
	}
}

func (i image) expectOwners(want map[string]string) {
	i.t.Helper()
	for path, description := range want {
		var status syscall.Stat_t
		i.must(syscall.Lstat(i.root+path, &status))
		if got := fmt.Sprintf("%d:%d %o", status.Uid, status.Gid, status.Mode&0o7777); !strings.HasPrefix(got, description) {
			i.t.Errorf("%s is %s, want %s", path, got, description)
		}
	}
}

func requireRoot(t *testing.T) {
	switch {
	case os.Getuid() == 0:
	case os.Getenv("CI") == "true":
		t.Fatal("giving files to other users takes root")
	default:
		t.Skip("giving files to other users takes root")
	}
}

func TestAgentEntry(t *testing.T) {
	requireRoot(t)
	const root, node = "root:x:0:0:root:/root:/bin/sh\n", "node:x:1000:1000::/home/node:/bin/sh\n"
	for name, test := range map[string]struct {
		before, after string
		uid           int
	}{
		"empty image":      {"", root + "agent:x:1000:20::/home/agent:/bin/sh\n", 1000},
		"number is taken":  {root + node, root + "agent:x:1000:20::/home/agent:/bin/sh\n" + node, 1000},
		"shared with root": {"agent:x:7:7:A:/home/agent:/bin/zsh\n" + root, root + "agent:x:0:20:A:/home/agent:/bin/zsh\n", 0},
	} {
		i := newImage(t, map[string]string{"/etc/passwd": test.before, "/etc/group": "dialout:x:20:"})
		i.apply(protocol.Setup{UID: test.uid, GID: 20})
		if got := i.read("/etc/passwd"); got != test.after || !strings.HasSuffix(i.read("/etc/group"), "dialout:x:20:\nagent:x:20:\n") {
			t.Errorf("%s: passwd %q, group %q", name, got, i.read("/etc/group"))
		}
		i.expectOwners(map[string]string{"/home/agent": fmt.Sprint(test.uid, ":20")})
	}
}

func TestRenumberingStaysOutOfMounts(t *testing.T) {
	requireRoot(t)
	i := newImage(t, map[string]string{
		"/etc/passwd": "agent:x:1000:1000::/home/agent:/bin/sh\n",
		"/home":       "->var/home", "/var/home/agent/.rc": "", "/var/home/agent/link": "->../../../root/work/file",
		"/var/home/agent/src/project/file": "", "/var/home/agent/.cache/volume/": "",
		"/opt/npm/mine": "", "/opt/npm/roots": "", "/root/work/file": "", "/root/work/deep/modules/": "",
	})
	i.must(os.Chown(i.root+"/opt/npm/mine", 1000, 1000))
	i.must(os.Chmod(i.root+"/root", 0o700))
	i.must(os.Chmod(i.root+"/root/work/deep", 0o700))
	i.apply(protocol.Setup{
		UID: 1234, GID: 55, Mounts: []string{"/home/agent/src/project", "/root/work"},
		Volumes: []protocol.Volume{{Path: "/home/agent/.cache/volume", Mode: 0o700}, {Path: "/root/work/deep/modules", Mode: 0o1777}},
	})
	i.expectOwners(map[string]string{
		"/home/agent/.rc": "1234:55", "/home/agent/link": "1234:55", "/home/agent/src": "1234:55", "/opt/npm/mine": "1234:55",
		"/home/agent/.cache/volume": "1234:55 700", "/root/work/deep/modules": "1234:55 1777", protocol.PersistentScript: "1234:55",
		"/home/agent/src/project": "0:0", "/home/agent/src/project/file": "0:0", "/opt/npm/roots": "0:0",
		"/root": "0:0 711", "/root/work": "0:0", "/root/work/file": "0:0", "/root/work/deep": "0:0 700",
	})
}

func TestVolumesAreRightAfterEveryStart(t *testing.T) {
	requireRoot(t)
	i := newImage(t, map[string]string{
		"/etc/passwd":  "agent:x:1234:55::/home/agent:/bin/sh\n",
		"/filled/file": "", "/database/file": "", "/plain/file": "", "/scratch/": "", "/private/inner/": "",
	})
	i.must(errors.Join(os.Chown(i.root+"/filled", 1000, 1000), os.Chown(i.root+"/filled/file", 1000, 1000), os.Chown(i.root+"/database", 999, 999)))
	for range 2 {
		i.apply(protocol.Setup{UID: 1234, GID: 55, Volumes: []protocol.Volume{
			{Path: "/filled", Mode: 0o2750}, {Path: "/database", Mode: 0o700}, {Path: "/plain"},
			{Path: "/scratch", Tmpfs: true}, {Path: "/private", Tmpfs: true, Mode: 0o700}, {Path: "/private/inner"},
		}})
		i.expectOwners(map[string]string{
			"/filled": "1234:55 2750", "/filled/file": "1234:55", "/database": "999:999 700", "/plain": "1234:55 755", "/plain/file": "0:0",
			"/scratch": "1234:55 1777", "/private": "1234:55 700", "/private/inner": "1234:55",
		})
		for _, remounted := range []string{"/scratch", "/private"} {
			i.must(errors.Join(os.Chown(i.root+remounted, 0, 0), os.Chmod(i.root+remounted, 0o755)))
		}
	}
}

func TestMountedHomeAndSystemFoldersAreLeftAlone(t *testing.T) {
	requireRoot(t)
	i := newImage(t, map[string]string{"/home/agent/file": "", "/usr/local/share/": ""})
	home, local := i.snapshot("/home/agent"), i.snapshot("/usr/local")
	i.apply(protocol.Setup{UID: 1234, GID: 55, Mounts: []string{"/home/agent", "/usr/local"}, Certificates: []byte(certificate("a"))})
	if !maps.Equal(home, i.snapshot("/home/agent")) || !maps.Equal(local, i.snapshot("/usr/local")) {
		t.Error("a mount has changed")
	}
}

func TestShellsAndSudo(t *testing.T) {
	i := newImage(t, map[string]string{"/etc/bashrc": "theirs", protocol.PersistentScript: "kept", "/usr/bin/sudo": "", "/etc/shadow": ""})
	i.apply(protocol.Setup{UID: os.Getuid(), GID: os.Getgid()})
	for path, want := range map[string]string{
		"/etc/bashrc": "theirs\n" + sourcePersistentScript, "/etc/profile": sourcePersistentScript, protocol.PersistentScript: "kept",
		"/etc/sudoers": "#includedir", "/etc/sudoers.d/zz-sbx": "NOPASSWD", "/etc/shadow": "agent:*:",
	} {
		if got := i.read(path); !strings.Contains(got, want) {
			t.Errorf("%s is %q", path, got)
		}
	}
}

func certificate(content string) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: []byte(content)}))
}

func TestCertificatesComeAndGo(t *testing.T) {
	const redHat = "/etc/pki/tls/certs/ca-bundle.crt"
	original := "# The image's own\n" + certificate("image")
	i := newImage(t, map[string]string{redHat: original, localCertificates + "/sbx-theirs.crt": ""})
	for _, added := range []string{certificate("first"), certificate("second"), ""} {
		i.apply(protocol.Setup{UID: os.Getuid(), GID: os.Getgid(), Certificates: []byte(certificate("image") + added)})
		for _, bundle := range []string{protocol.CABundlePath, redHat} {
			if got := i.read(bundle); got != original+added {
				t.Errorf("%s is %q", bundle, got)
			}
		}
		if stored, _ := filepath.Glob(i.root + localCertificates + "/*"); len(stored) != 1+strings.Count(added, "BEGIN") {
			t.Errorf("stored: %v", stored)
		}
	}
}

func FuzzBundleKeepsOtherText(f *testing.F) {
	f.Add("# a\r\n-----BEGIN CERTIFICATE-----\nbroken\n" + certificate("a") + "-----END CERTIFICATE-----")
	f.Fuzz(func(t *testing.T, content string) {
		if got := editBundle(content, nil, nil); got != content {
			t.Fatalf("%q became %q", content, got)
		}
	})
}
