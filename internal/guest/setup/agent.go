//go:build linux

package setup

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/sbx/sbx/internal/guest/account"
	"github.com/sbx/sbx/internal/guest/protocol"
)

// ensureAgent creates or renumbers agent. Its whole home follows it, and so
// does what it owned in the shared folders.
func (s *system) ensureAgent(shared []string) error {
	home := s.resolve(protocol.AgentHome)
	if !s.isHosts(home) {
		if err := errors.Join(os.MkdirAll(home, 0o755), s.give(home)); err != nil {
			return err
		}
	}
	before, err := account.Lookup(s.root, account.Agent)
	existed := err == nil
	if !existed || before.UID != s.uid || before.GID != s.gid {
		if err := s.giveTree(home, func(int) bool { return true }); err != nil {
			return err
		}
		for _, folder := range shared {
			if err := s.giveTree(s.resolve(folder), func(uid int) bool { return existed && uid == before.UID }); err != nil {
				return err
			}
		}
	}
	// The user's entry comes last: it is what says that the rest is done.
	if err := errors.Join(s.editTable("/etc/group", s.withAgentGroup), s.ensureShadowEntry(account.Agent)); err != nil {
		return err
	}
	return s.editTable("/etc/passwd", s.withAgentUser)
}

// giveTree gives agent the files under a resolved folder whose owner matches.
func (s *system) giveTree(resolved string, matches func(uid int) bool) error {
	return filepath.WalkDir(resolved, func(path string, entry fs.DirEntry, err error) error {
		if s.isHosts(path) {
			if entry != nil && entry.IsDir() {
				return fs.SkipDir
			}
			return nil
		}
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		if err == nil {
			if uid, _ := owner(info); matches(uid) {
				err = s.give(path)
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
}

func (s *system) editTable(path string, edit func(account.Table) account.Table) error {
	content, err := s.read(path)
	if err != nil {
		return err
	}
	return s.write(path, edit(account.ParseTable(content)).String(), 0o644)
}

func (s *system) withAgentUser(users account.Table) account.Table {
	if users.Index(account.FieldID, "0") < 0 {
		users = slices.Insert(users, 0, []string{"root", "x", "0", "0", "root", "/root", "/bin/sh"})
	}
	entry := []string{account.Agent, "x", "", "", "", protocol.AgentHome, s.shell()}
	position := users.Index(account.FieldName, account.Agent)
	if position >= 0 {
		entry = users[position]
		users = slices.Delete(users, position, position+1)
	} else {
		position = len(users)
	}
	entry[account.FieldID], entry[account.FieldGID] = strconv.Itoa(s.uid), strconv.Itoa(s.gid)
	// A number that is shared is known by its first entry. That should be
	// agent's, for sudo and ssh, except that root must remain root.
	if other := users.Index(account.FieldID, entry[account.FieldID]); s.uid == 0 {
		position = max(position, other+1)
	} else if other >= 0 {
		position = min(position, other)
	}
	return slices.Insert(users, position, entry)
}

func (s *system) shell() string { return cmp.Or(s.findProgram("bash"), "/bin/sh") }

func (s *system) withAgentGroup(groups account.Table) account.Table {
	if groups.Index(account.FieldID, "0") < 0 {
		groups = slices.Insert(groups, 0, []string{"root", "x", "0", ""})
	}
	position := groups.Index(account.FieldName, account.Agent)
	if position < 0 {
		return append(groups, []string{account.Agent, "x", strconv.Itoa(s.gid), ""})
	}
	groups[position][account.FieldID] = strconv.Itoa(s.gid)
	return groups
}

// ensureShadowEntry adds an entry with no password, since PAM refuses a user without one.
func (s *system) ensureShadowEntry(name string) error {
	if !s.exists("/etc/shadow") {
		return nil
	}
	return s.editTable("/etc/shadow", func(shadow account.Table) account.Table {
		if shadow.Index(account.FieldName, name) >= 0 {
			return shadow
		}
		return append(shadow, []string{name, "*", "", "", "", "", "", "", ""})
	})
}
