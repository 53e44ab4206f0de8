package e2e

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"os/exec"
	"strings"

	"github.com/docker/docker/api/types/image"
)

// smallKit writes a sandbox kit whose agent is busybox's sh, in an image that holds nothing else.
func (u *user) smallKit() string { return u.smallKitOf("sh") }

func (u *user) smallKitOf(agent string, files ...string) string {
	t := u.t
	t.Helper()
	needProgram(t, "busybox")
	program, _ := exec.LookPath("busybox")
	content := readFile(t, program)
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	check(t, writer.WriteHeader(&tar.Header{Name: "bin/sh", Mode: 0o755, Size: int64(len(content))}))
	_, _ = io.WriteString(writer, content)
	check(t, writer.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: "tmp", Mode: 0o1777}))
	check(t, writer.Close())
	e, reference := openEngine(t), "sbx-test/"+strings.ToLower(rand.Text())+":small"
	answer, err := e.ImageImport(t.Context(), image.ImportSource{Source: &archive, SourceName: "-"}, reference, image.ImportOptions{})
	check(t, err)
	_, _ = io.Copy(io.Discard, answer)
	check(t, answer.Close())
	t.Cleanup(func() {
		u.run("rm", "--all", "--force")
		_, _ = e.ImageRemove(context.Background(), reference, image.RemoveOptions{Force: true})
	})
	return u.kit("small", "schemaVersion: \"2\"\nkind: sandbox\nname: small\nsandbox: {image: '"+reference+"', entrypoint: ["+agent+"]}\n"+
		"agentInstructions: {filename: AGENTS.md, content: Be brief.}\n", files...)
}

// refusedInside expects a script to fail with these words on stderr.
func (u *user) refusedInside(sandbox, script string, words ...string) {
	u.t.Helper()
	u.refused([]string{"exec", sandbox, "sh", "-ec", script}, words...)
}

func (u *user) pastEvents() string { return u.must("events", "--since", "1h", "--no-follow", "--json") }
