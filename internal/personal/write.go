package personal

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
)

func (m Mixin) spec() []byte {
	spec := fmt.Appendf(nil, `# Each "sbx setup personal" replaces this folder.
schemaVersion: "2"
kind: mixin
name: personal-%[1]s
description: Your own settings for %[1]s, without credentials.
requires:
  agent: %[1]s
`, m.Agent)
	if instructions := path.Join(agents()[m.Agent].folder, codexInstructions); m.Files[instructions] != nil {
		spec = fmt.Appendf(spec, "agentInstructions:\n  content: Read the user's own instructions in /home/agent/%s, and follow them.\n", instructions)
	}
	return spec
}

// Write makes folder the mixin's. A failure leaves what was there.
func (m Mixin) Write(folder string) error {
	if err := os.MkdirAll(filepath.Dir(folder), 0o700); err != nil {
		return err
	}
	staging, err := os.MkdirTemp(filepath.Dir(folder), ".new-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(staging) }()
	fresh, old := filepath.Join(staging, "new"), filepath.Join(staging, "old")
	files := map[string][]byte{"spec.yaml": m.spec()}
	for name, content := range m.Files {
		files[path.Join("files/home", name)] = content
	}
	for name, content := range files {
		name = filepath.Join(fresh, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, content, 0o600)); err != nil {
			return err
		}
	}
	if err := os.Rename(folder, old); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err = os.Rename(fresh, folder); err != nil {
		_ = os.Rename(old, folder) // there may be none
	}
	return err
}
