package e2e

import (
	"archive/tar"
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/sbx/sbx/internal/plaintext"
)

const localUID, firstSubordinate = 4322, 3_000_000

// newLocalUser is an ordinary user on a machine that has no engine.
func newLocalUser(t *testing.T, subordinate bool) *user {
	t.Helper()
	needProgram(t, "bwrap")
	u := newBareUser(t, localUID)
	u.env = append(u.env, "DOCKER_HOST=unix:///nonexistent/docker.sock")
	if subordinate {
		ids := fmt.Sprintf("tester:%d:65536\n", firstSubordinate)
		account := fmt.Sprintf("tester:x:%d:%[1]d::/nonexistent:/bin/sh\n", localUID)
		u.replaceHostFiles("/etc/subuid", ids, "/etc/subgid", ids, "/etc/passwd", readFile(t, "/etc/passwd")+account)
	}
	return u
}

// replaceHostFiles takes paths and contents that only this user's sbx sees, in a
// mount namespace of its own. The user's other commands then run as root.
func (u *user) replaceHostFiles(files ...string) {
	u.t.Helper()
	var script string
	for pair := range slices.Chunk(files, 2) {
		standIn := filepath.Join(u.root, "host", pair[0])
		writeFile(u.t, standIn, pair[1])
		script += plaintext.ShellWords("mount", "--bind", standIn, pair[0]) + "; "
	}
	script += fmt.Sprintf(`exec setpriv --reuid %d --regid %d --clear-groups "$0" "$@"`, u.credential.Uid, u.credential.Gid)
	wrapper := filepath.Join(u.root, "host", "sbx")
	writeFile(u.t, wrapper, "#!/bin/sh\nexec unshare --mount --propagation slave "+plaintext.ShellWords("sh", "-ec", script, u.binary)+` "$@"`+"\n")
	u.binary, u.credential = wrapper, nil
}

// savedImage returns the path of what `docker save` makes of an image.
func savedImage(t *testing.T, reference string) string {
	t.Helper()
	saved, err := openEngine(t).ImageSave(t.Context(), []string{reference})
	check(t, err)
	defer saved.Close()
	archive, err := io.ReadAll(saved)
	check(t, err)
	path := filepath.Join(shared, rand.Text()+".tar")
	writeFile(t, path, string(archive))
	return path
}

// busyboxWith returns an image of a shell and more layers. An entry of theirs is
// a file that holds its own name, "NAME -> TARGET" or, for a hard link, "NAME => TARGET".
func busyboxWith(t *testing.T, layers ...[]string) v1.Image {
	t.Helper()
	needProgram(t, "busybox")
	program, _ := exec.LookPath("busybox")
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, Config: v1.Config{Env: []string{"FROM_IMAGE=yes"}}})
	check(t, err)
	for _, entries := range append([][]string{{"bin/sh"}}, layers...) {
		var archive bytes.Buffer
		writer := tar.NewWriter(&archive)
		for _, entry := range entries {
			header, content := tar.Header{Name: entry, Mode: 0o755}, entry
			if name, target, found := strings.Cut(entry, " -> "); found {
				header.Typeflag, header.Name, header.Linkname, content = tar.TypeSymlink, name, target, ""
			} else if name, target, found := strings.Cut(entry, " => "); found {
				header.Typeflag, header.Name, header.Linkname, content = tar.TypeLink, name, target, ""
			} else if entry == "bin/sh" {
				content = readFile(t, program)
			}
			header.Size = int64(len(content))
			check(t, writer.WriteHeader(&header))
			_, err = io.WriteString(writer, content)
			check(t, err)
		}
		check(t, writer.Close())
		layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil })
		check(t, err)
		image, err = mutate.AppendLayers(image, layer)
		check(t, err)
	}
	return image
}
