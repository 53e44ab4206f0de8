package e2e

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/image"
	"github.com/klauspost/compress/zstd"
)

// tinyImage holds busybox and the host's own copy of some programs, and so
// takes no time to save. It must be made before its users, to outlast them.
func tinyImage(t *testing.T, programs ...string) (reference string, remove func()) {
	t.Helper()
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	check(t, writer.WriteHeader(&tar.Header{Name: "tmp/", Typeflag: tar.TypeDir, Mode: 0o1777}))
	added := map[string]bool{}
	add := func(name, content string) {
		if added[name] {
			return
		}
		added[name] = true
		check(t, writer.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))}))
		_, err := io.WriteString(writer, content)
		check(t, err)
	}
	for _, program := range append(programs, "busybox") {
		needProgram(t, program)
		found, _ := exec.LookPath(program)
		add("bin/"+strings.Replace(program, "busybox", "sh", 1), readFile(t, found))
		libraries, _ := exec.Command("ldd", found).Output() // fails for a static one
		for _, library := range regexp.MustCompile(`/\S+`).FindAllString(string(libraries), -1) {
			add(library[1:], readFile(t, library))
		}
	}
	reference = "sbx-test/tiny:" + strings.ToLower(rand.Text())
	add("of-the-image", reference)
	check(t, writer.Close())
	e := openEngine(t)
	answer, err := e.ImageImport(t.Context(), image.ImportSource{Source: &archive, SourceName: "-"}, reference, image.ImportOptions{Changes: []string{"ENV FROM_IMAGE=yes"}})
	check(t, err)
	_, _ = io.Copy(io.Discard, answer)
	check(t, answer.Close())
	remove = func() { _, _ = e.ImageRemove(context.Background(), reference, image.RemoveOptions{}) }
	t.Cleanup(remove)
	return reference, remove
}

// tinyUser has a sandbox, "box", with a workspace of its own.
func tinyUser(t *testing.T, tiny string, flags ...string) *user {
	t.Helper()
	u := newBareUser(t, os.Getuid())
	u.must(append([]string{"create", "shell", "--name", "box", "--template", tiny, "--yes"}, flags...)...)
	return u
}

func (u *user) asRoot(sandbox, script string) string {
	u.t.Helper()
	return u.must("exec", "-u", "root", sandbox, "sh", "-ec", script)
}

// oddFiles makes one of each thing that a snapshot must keep, in the working directory.
const oddFiles = `mkdir -p odd/empty; cd odd; echo text > file; ln file hard; ln -s ../nowhere link; mkfifo pipe; echo x > "$(printf 'caf\351 %%41')"
head -c 700000 /dev/urandom > large; echo x > setuid; chown 4321:8765 setuid empty; chown -h 77:88 link; chmod 4750 setuid; chmod 1700 empty`

// fingerprint lists contents, links, modes, owners and times.
func (u *user) fingerprint(sandbox, paths string) string {
	u.t.Helper()
	return u.asRoot(sandbox, "find "+paths+` | sort | while read -r name; do
stat -c '%N %F %a %u:%g' "$name"; if [ -f "$name" ]; then stat -c '%h %Y' "$name"; cat "$name" | sha256sum; fi; done`)
}

func (u *user) chunkFiles() []string {
	files, err := filepath.Glob(filepath.Join(u.state, "snapshots", "chunks", "*", "*"))
	check(u.t, err)
	return files
}

// inChunks returns those of the texts that the user's snapshots hold.
func (u *user) inChunks(texts ...string) string {
	u.t.Helper()
	decoder, err := zstd.NewReader(nil)
	check(u.t, err)
	defer decoder.Close()
	held := make([]bool, len(texts))
	var content []byte
	for _, file := range u.chunkFiles() {
		content, err = decoder.DecodeAll([]byte(readFile(u.t, file)), content[:0])
		check(u.t, err)
		for i, text := range texts {
			held[i] = held[i] || bytes.Contains(content, []byte(text))
		}
	}
	var found []string
	for i, text := range texts {
		if held[i] {
			found = append(found, text)
		}
	}
	return strings.Join(found, " ")
}

// damageLargest spoils one byte of the largest of the files.
func damageLargest(t *testing.T, files []string) {
	t.Helper()
	var name, content string
	for _, file := range files {
		if text := readFile(t, file); len(text) > len(content) {
			name, content = file, text
		}
	}
	spoilt := []byte(content)
	spoilt[len(spoilt)/2] ^= 1
	check(t, os.WriteFile(name, spoilt, 0o600))
}

func (u *user) wantNoSnapshot() {
	u.t.Helper()
	equal(u.t, "the snapshots", u.must("snapshot", "ls", "-q"), "")
	eventually(u.t, "the chunks to go", func() bool { return len(u.chunkFiles()) == 0 })
}
