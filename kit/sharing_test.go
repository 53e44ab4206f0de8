package kit_test

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/kittest"
	"github.com/sbx/sbx/kit"
)

const agentHeading = "schemaVersion: \"2\"\nkind: sandbox\n"

// teamKits has, in "agent", all that publishing must carry: a program, a file
// that no sandbox gets, a build context, a parent and nested mixins.
func teamKits() map[string]string {
	return map[string]string{
		"agent/spec.yaml":                 agentHeading + "name: agent\nextends: ../base\nmixins: [./tools]\nsandbox: {build: {context: .}}\n",
		"agent/Dockerfile":                "FROM scratch\n",
		"agent/.dockerignore":             "notes.md\n",
		"agent/notes.md":                  "private\n",
		"agent/files/home/bin/run":        "#!/bin/sh\n",
		"agent/files/workspace/café menu": "soup\n",
		"agent/files/README":              "ignored\n",
		"agent/tools/spec.yml":            "schemaVersion: \"2\"\nkind: mixin\nname: tools\n",
		"base/spec.yaml":                  agentHeading + "name: base\nextends: shell\nmixins: [../lint]\n",
		"lint/spec.yaml":                  "schemaVersion: \"2\"\nkind: mixin\nname: lint\n",
		"lint/files/home/lint":            "#!/bin/sh\nlint\n",
	}
}

func folderOf(t testing.TB, files map[string]string) string {
	dir := t.TempDir()
	kittest.WriteFiles(t, dir, files)
	return dir
}

func loadWith(t testing.TB, reference string, remote kit.Remote) kit.Source {
	t.Helper()
	source, err := kit.Load(t.Context(), reference, kit.LoadOptions{Remote: remote})
	must(t, err)
	return source
}

func wantRefusal(t *testing.T, reference string, remote kit.Remote, want ...string) {
	t.Helper()
	_ = refusalOf(t, reference, remote, want...)
}

// refusalOf loads reference, and looks for each of want in the error and its hint.
func refusalOf(t *testing.T, reference string, remote kit.Remote, want ...string) error {
	t.Helper()
	_, err := kit.Load(t.Context(), reference, kit.LoadOptions{Remote: remote})
	wantText(t, err, want...)
	return err
}

func wantText(t *testing.T, err error, want ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error; want %q", want)
	}
	for _, part := range want {
		if text := err.Error() + "\n" + hint.Of(err); !strings.Contains(text, part) {
			t.Errorf("want %q in: %s", part, text)
		}
	}
}

func wantSameKit(t *testing.T, want, got kit.Source) {
	t.Helper()
	if want.Digest() != got.Digest() {
		t.Errorf("%s differs from %s", got.Reference, want.Reference)
	}
	if _, err := kit.Open(throughJSON(t, got), kit.OpenOptions{}); err != nil {
		t.Error(err)
	}
}

func payloadOf(t *testing.T, source kit.Source) []byte {
	t.Helper()
	payload, err := throughJSON(t, source).SignedPayload()
	must(t, err)
	return payload
}

func packed(t *testing.T, source kit.Source) (path string, data []byte) {
	t.Helper()
	var zip bytes.Buffer
	must(t, kit.Pack(source, &zip))
	path = filepath.Join(t.TempDir(), "kit.zip")
	must(t, os.WriteFile(path, zip.Bytes(), 0o644))
	return path, zip.Bytes()
}

// damageCache changes the last byte of every entry.
func damageCache(t *testing.T, dir string) {
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		if err != nil || len(data) == 0 {
			return err
		}
		data[len(data)-1]++
		return os.WriteFile(path, data, 0o600)
	}))
}
