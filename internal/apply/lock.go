package apply

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/sbx/sbx/internal/atomicfile"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/textfile"
)

const lockName, lockVersion = "sbx-apply.lock", 1

// lock records what the files of one folder have made.
type lock struct {
	Version int `json:"version"`
	// Homes keeps apart the daemons that share a checkout, or a committed lock.
	Homes map[string][]lockEntry `json:"homes"`

	folder string
	stored []byte
}

type lockEntry struct {
	Type string `json:"type"`
	Name string `json:"name"`
	File string `json:"file"`
	ID   string `json:"id"`
}

func readLock(folder string) (l *lock, err error) {
	l = &lock{Version: lockVersion, folder: folder}
	path := filepath.Join(folder, lockName)
	if l.stored, err = atomicfile.Read(path); err == nil {
		l.stored, err = textfile.Decode(l.stored)
	}
	if err == nil && len(l.stored) > 0 {
		err = json.Unmarshal(l.stored, l)
	}
	switch {
	case l.Version > lockVersion:
		return nil, hint.With(fmt.Errorf("%s has version %d, which this sbx does not know", path, l.Version), "upgrade sbx")
	case err != nil:
		return nil, hint.With(fmt.Errorf("%s cannot be read: %w", path, err), "delete it; the next run finds what was applied, and writes it again")
	case l.Homes == nil:
		l.Homes = map[string][]lockEntry{}
	}
	return l, nil
}

func (l *lock) record(home string, entry lockEntry) error {
	entries := append(slices.DeleteFunc(l.Homes[home], func(old lockEntry) bool {
		return old.ID == entry.ID || old.Type == entry.Type && old.Name == entry.Name
	}), entry)
	slices.SortFunc(entries, func(a, b lockEntry) int { return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.Name, b.Name)) })
	l.Version, l.Homes[home] = lockVersion, entries
	text, _ := json.MarshalIndent(l, "", "  ") // it has only text
	if text = append(text, '\n'); bytes.Equal(text, l.stored) {
		return nil
	}
	l.stored = text
	return atomicfile.Replace(filepath.Join(l.folder, lockName), text, 0o644)
}
