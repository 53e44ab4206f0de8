package memory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/sbx/sbx/internal/hint"
)

const maxWarnings = 20

// Copy is one sandbox's folder of a store.
type Copy struct {
	Attachment
	// Sandbox is the sandbox's name, and Run the ID of its run or conversation.
	SandboxID, Sandbox, Run string
}

// Folder is what a sandbox says that its folder holds. It is not trusted.
type Folder struct {
	Notes map[string][]byte
	// Unread are paths that exist but could not be read. They, and all below
	// them, count as unchanged. "." is the whole folder.
	Unread []string
	// Fresh says that the folder is new or was lost, so nothing missing counts as deleted.
	Fresh bool
}

// Edit is a change to make in a folder.
type Edit struct {
	Path string
	// Was is the hex SHA-256 of what was found there, or "" for nothing. Skip
	// the edit if that is no longer so.
	Was     string
	Content []byte
	Remove  bool
}

// Outcome is the result of an exchange.
type Outcome struct {
	// Edits has the removals first. One may empty a folder whose path a later note needs.
	Edits []Edit
	// Warnings name what was left alone, at every exchange for as long as it is there.
	Warnings []string
	// Changed says that the store or its pending changes did.
	Changed bool
}

// Exchange takes in a folder's changes as its mode allows, and says how to
// bring the folder up to date. Follow it with [DB.Applied]. Exchanges of one
// copy must not overlap, from reading the folder to making the edits.
func (db *DB) Exchange(ctx context.Context, c Copy, found Folder) (Outcome, error) {
	if err := cmp.Or(c.Check(), CheckLabel(c.Sandbox), CheckLabel(c.Run)); err != nil {
		return Outcome{}, err
	}
	x := &exchange{copy: c, folder: newTree(), texts: map[string]text{}, kept: map[string]bool{}}
	x.survey(found)
	err := inStore(ctx, db.write, c.Store, func(h *history) error {
		x.history = h
		return x.run(found.Fresh)
	})
	if err != nil {
		return Outcome{}, err
	}
	if more := len(x.Warnings) - maxWarnings; more > 0 {
		x.Warnings = append(x.Warnings[:maxWarnings], fmt.Sprintf("%d more files were not saved", more))
	}
	return x.Outcome, nil
}

type exchange struct {
	*history
	Outcome
	copy Copy
	// folder and texts are the valid notes that were found.
	folder *tree
	texts  map[string]text
	// kept are the paths to leave as they are, in the folder and in the store.
	kept map[string]bool
	seen map[string]sighting
}

// survey sorts what was found into notes and the rest, without a look at the store.
func (x *exchange) survey(found Folder) {
	for _, path := range found.Unread {
		x.keep(path, fmt.Errorf("it is not a plain, readable file of at most %d KiB", MaxNoteBytes>>10))
	}
	for _, path := range slices.Sorted(maps.Keys(found.Notes)) {
		content := found.Notes[path]
		if err := CheckNote(path, content); err != nil {
			x.keep(path, err)
			continue
		}
		x.texts[path] = textOf(content)
		x.folder.place(path, note{hash: x.texts[path].hash, size: len(content)})
	}
}

func (x *exchange) keep(path string, why error) {
	x.kept[path] = true
	warning := fmt.Sprintf("%.80q was not saved: %v", path, why)
	if next := hint.Of(why); next != "" {
		warning += "; " + next
	}
	x.Warnings = append(x.Warnings, warning)
}

func (x *exchange) isKept(path string) bool {
	for folder := range parents(path) {
		if x.kept[folder] {
			return true
		}
	}
	return x.kept[path] || x.kept["."]
}

func (x *exchange) run(fresh bool) error {
	before, err := x.sightings(x.copy)
	if err != nil {
		return err
	}
	x.seen = maps.Clone(before)
	x.begin(ActionWrite, x.copy.Sandbox, x.copy.Run)
	for _, s := range x.changes(fresh) {
		if err := x.take(s); err != nil {
			return err
		}
	}
	if x.copy.Mode != WriteOnly {
		if err := x.offer(); err != nil {
			return err
		}
	}
	for path, s := range x.seen {
		if s != before[path] {
			if err := x.record(x.copy, path, s); err != nil {
				return err
			}
		}
	}
	x.Changed = x.touched[x.store]
	return nil
}

// changes returns what the sandbox did since the last exchange.
func (x *exchange) changes(fresh bool) (steps []step) {
	for path := range setOf(slices.Collect(maps.Keys(x.seen)), slices.Collect(maps.Keys(x.texts))) {
		switch last, now := x.seen[path], x.folder.notes[path]; {
		case x.isKept(path):
		case now.hash == "" && fresh:
			x.seen[path] = sighting{}
		case now.hash == last.hash || now.hash == last.offered:
			x.seen[path] = sighting{now.hash, now.hash, last.writtenAs}
		default:
			steps = append(steps, step{path, note{hash: last.hash, size: x.notes[path].size}, now})
		}
	}
	slices.SortFunc(steps, roomFirst)
	return steps
}

// take deals with one of the sandbox's changes. One that does not fit is tried again next time.
func (x *exchange) take(s step) (err error) {
	to := x.texts[s.path]
	taken := sighting{hash: to.hash, offered: to.hash}
	switch x.copy.Mode {
	case ReadWrite:
		was := s.from.hash
		if was != x.seen[s.path].offered && was != x.notes[s.path].hash {
			was = "" // it may have started from the offer, so its earlier edit must stay too
		}
		_, err = x.merge(s.path, was, to, x.copy.Sandbox)
	case Review:
		err = x.propose(x.copy, s.path, s.from.hash, to)
	case WriteOnly:
		taken.writtenAs, err = x.deposit(s.path, to)
	}
	switch {
	case err == nil:
		x.seen[s.path] = taken
	case !errors.Is(err, ErrFull):
		return err
	case x.copy.Mode != WriteOnly: // that the store is full says something of what it holds
		x.keep(s.path, err)
	}
	return nil
}

// deposit takes a write-only sandbox's change, and returns the note that is now its own.
func (x *exchange) deposit(path string, to text) (own string, err error) {
	if last := x.seen[path]; last.writtenAs != "" && x.notes[last.writtenAs].hash == last.hash {
		own, err = last.writtenAs, x.set(last.writtenAs, to)
	} else if to.hash != "" {
		before := x.used
		// To guess the content of someone else's note does not make it one's own.
		if own, err = x.merge(path, "", to, x.copy.Sandbox); x.used == before {
			own = ""
		}
	}
	if to.hash == "" {
		own = ""
	}
	return own, err
}

// offer lists the edits that make the folder show what it should.
func (x *exchange) offer() error {
	v, err := x.view(x.copy)
	if err != nil {
		return err
	}
	for _, s := range x.folder.stepsTo(v.tree) {
		if x.isKept(s.path) {
			continue
		}
		content, err := v.content(s.path)
		if err != nil {
			return err
		}
		x.Edits = append(x.Edits, Edit{Path: s.path, Was: s.from.hash, Content: content, Remove: s.to.hash == ""})
		x.seen[s.path] = sighting{hash: s.from.hash, offered: s.to.hash}
	}
	return nil
}
