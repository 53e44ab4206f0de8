// Package migrate rewrites a kit's folder from schema version 1 to 2.
package migrate

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/sbx/sbx/internal/atomicfile"
	"github.com/sbx/sbx/internal/cli/newfile"
	"github.com/sbx/sbx/internal/cli/planview"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/spec"
)

// Rewrite is the new content of one of the kit's files.
type Rewrite struct {
	// Path is relative to the kit, and slash-separated.
	Path     string
	Old, New []byte
}

// Migration is a checked rewrite that has not been applied.
type Migration struct {
	folder string
	Spec   Rewrite
	// Files are those with text that version 2 would read as a placeholder.
	Files []Rewrite
	// Warnings are about the new spec.
	Warnings spec.Problems
}

// Prepare works out the version 2 form of a valid version 1 kit. It fails
// unless that composes to the same plan.
func Prepare(old kit.Source) (*Migration, error) {
	text, problems := spec.Migrate(filepath.Join(old.Reference, old.SpecName), old.Spec)
	if text == nil {
		return nil, problems
	}
	m := &Migration{folder: old.Reference, Spec: Rewrite{old.SpecName, old.Spec, text}, Warnings: problems}
	migrated := old
	migrated.Spec, migrated.Files = text, slices.Clone(old.Files)
	for i, file := range old.Files {
		shipped := strings.HasPrefix(file.Path, "files/home/") || strings.HasPrefix(file.Path, "files/workspace/")
		if escaped := spec.Escape(file.Content); shipped && !bytes.Equal(escaped, file.Content) {
			migrated.Files[i].Content = escaped
			m.Files = append(m.Files, Rewrite{file.Path, file.Content, escaped})
		}
	}
	if err := m.checkContext(old.Context); err != nil {
		return nil, err
	}
	if err := checkSamePlan(old, migrated); err != nil {
		return nil, hint.With(fmt.Errorf("the kit would not mean the same in version 2, so nothing is changed:\n%w", err),
			"keep it as it is, since version 1 works, or rewrite it by hand with docs/kits-v1.md")
	}
	return m, nil
}

// checkContext finds the rewrites that a build would see. A build takes its
// files as they are written, so there an escape would stay in the image.
func (m *Migration) checkContext(build *kit.BuildContext) error {
	for _, file := range m.Files {
		if m.inContext(build, file) {
			return hint.With(fmt.Errorf("%s needs its ${{ escaped, but the build would then get other content, so nothing is changed", file.Path),
				"list the file in .dockerignore, or give the build its own copy in a folder of its own, and try again")
		}
	}
	if m.inContext(build, m.Spec) {
		m.Warnings = append(m.Warnings, spec.Problem{
			File: filepath.Join(m.folder, m.Spec.Path), Warning: true,
			Message: "the build context holds this file, so the image is built again and the build sees the new spec and its backup; to leave them out, list " +
				m.Spec.Path + "* in .dockerignore",
		})
	}
	return nil
}

// inContext compares files and not names, since a link may lead to the file.
func (m *Migration) inContext(build *kit.BuildContext, file Rewrite) bool {
	rewritten, err := os.Stat(filepath.Join(m.folder, file.Path))
	return build != nil && err == nil && slices.ContainsFunc(build.Files, func(held kit.File) bool {
		if !bytes.Equal(held.Content, file.Old) {
			return false
		}
		info, err := os.Stat(filepath.Join(m.folder, build.Dir, held.Path))
		return err == nil && os.SameFile(info, rewritten)
	})
}

func checkSamePlan(old, migrated kit.Source) error {
	var plans [2]*kit.Plan
	for i, source := range []kit.Source{old, migrated} {
		plan, err := kit.Preview(source, kit.ComposeOptions{})
		if err != nil {
			return err
		}
		for k := range plan.Kits {
			plan.Kits[k].Digest = "" // the bytes are meant to differ
		}
		plans[i] = plan
	}
	if plans[0].Digest() != plans[1].Digest() {
		return errors.New(planview.Changes(kit.Diff(plans[0], plans[1])))
	}
	return nil
}

// Apply saves the old files and then replaces each in one step, the spec last.
// It returns the backups' paths. A failure puts everything back.
func (m *Migration) Apply() (backups []string, err error) {
	if err := m.checkNoLinks(); err != nil {
		return nil, err
	}
	backups = []string{m.freeName(m.Spec.Path)}
	saved := map[string]string{m.Spec.Path: backups[0]}
	if len(m.Files) > 0 {
		// Inside files/, a backup would be shipped with the kit.
		backups = append(backups, m.freeName("files"))
		for _, file := range m.Files {
			saved[file.Path] = filepath.Join(backups[1], strings.TrimPrefix(file.Path, "files/"))
		}
	}
	var undo []func() error
	for _, file := range append(slices.Clone(m.Files), m.Spec) {
		restore, err := replace(filepath.Join(m.folder, file.Path), saved[file.Path], file)
		if err != nil {
			for _, restore := range undo {
				err = errors.Join(err, restore())
			}
			return nil, hint.With(err, "check that you may write in the kit's folder, and try again")
		}
		undo = append(undo, restore)
	}
	return backups, nil
}

func replace(path, backup string, file Rewrite) (restore func() error, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	mode := info.Mode().Perm()
	if err := newfile.Write(backup, file.Old, mode); err != nil {
		return nil, err
	}
	if err := atomicfile.Write(path, file.New, mode); err != nil {
		return nil, errors.Join(err, os.Remove(backup))
	}
	return func() error {
		if err := atomicfile.Write(path, file.Old, mode); err != nil {
			return fmt.Errorf("%s stays escaped, and its original is %s: %w", path, backup, err)
		}
		return os.Remove(backup)
	}, nil
}

// checkNoLinks refuses to escape a file that has another name, under which it
// may be used as it is.
func (m *Migration) checkNoLinks() error {
	folder, err := filepath.EvalSymlinks(m.folder)
	if err != nil {
		return err
	}
	for _, file := range m.Files {
		path := filepath.Join(folder, file.Path)
		if target, err := filepath.EvalSymlinks(path); err != nil {
			return err
		} else if target != path {
			return hint.With(fmt.Errorf("%s needs its ${{ escaped, but is reached through a symbolic link, so nothing is changed", file.Path),
				"replace the link with a copy, and try again")
		}
	}
	return nil
}

// freeName returns NAME.v1.bak, with a number if that is taken.
func (m *Migration) freeName(name string) string {
	first := filepath.Join(m.folder, name+".v1.bak")
	for path, n := first, 2; ; path, n = first+"."+strconv.Itoa(n), n+1 {
		if _, err := os.Lstat(path); err != nil {
			return path
		}
	}
}
