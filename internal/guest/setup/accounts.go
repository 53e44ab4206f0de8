//go:build linux

package setup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/sbx/sbx/internal/guest/account"
	"github.com/sbx/sbx/internal/guest/protocol"
)

// firstFreeID is above the numbers that images and hosts give their users.
const firstFreeID = 20000

// ensureAccounts adds the groups and users that are missing. None gets sudo.
func (s *system) ensureAccounts(wanted protocol.Accounts) error {
	shares := wanted.RunAs != "" && wanted.RunAs != account.Agent && wanted.RunAs != "root"
	if len(wanted.Users)+len(wanted.Groups) == 0 && !shares {
		return nil
	}
	users, unreadUsers := account.ReadTable(s.resolve("/etc/passwd"))
	groups, unreadGroups := account.ReadTable(s.resolve("/etc/group"))
	if err := errors.Join(wanted.Check(), unreadUsers, unreadGroups); err != nil {
		return err
	}
	var err error
	for _, group := range numberedFirst(wanted.Groups) {
		if groups, err = withEntry(groups, group, ""); err != nil {
			return err
		}
	}
	var added account.Table
	for _, user := range numberedFirst(wanted.Users) {
		if users.Index(account.FieldName, user.Name) < 0 {
			groups, _ = withEntry(groups, protocol.Account{Name: user.Name}, "") // only a chosen number can clash
			own := groups[groups.Index(account.FieldName, user.Name)][account.FieldID]
			if users, err = withEntry(users, user, own, "", "/home/"+user.Name, s.shell()); err != nil {
				return err
			}
			added = append(added, users[len(users)-1])
		}
		if err := join(groups, user); err != nil {
			return err
		}
	}
	if shares {
		if err := join(groups, protocol.Account{Name: wanted.RunAs, Groups: []string{account.Agent}}); err != nil {
			return err
		}
	}
	if err := s.write("/etc/group", groups.String(), 0o644); err != nil {
		return err
	}
	for _, user := range added {
		if err := errors.Join(s.ensureShadowEntry(user[account.FieldName]), s.makeHome(user)); err != nil {
			return err
		}
	}
	// The users' entries come last: they are what says that the rest is done.
	if err := s.write("/etc/passwd", users.String(), 0o644); err != nil || !shares {
		return err
	}
	return s.shareWithGroup()
}

// numberedFirst keeps a free number from being one that a later account asks for.
func numberedFirst(accounts []protocol.Account) []protocol.Account {
	return slices.SortedStableFunc(slices.Values(accounts), func(a, b protocol.Account) int { return min(b.ID, 1) - min(a.ID, 1) })
}

func withEntry(table account.Table, wanted protocol.Account, rest ...string) (account.Table, error) {
	if table.Index(account.FieldName, wanted.Name) >= 0 {
		return table, nil
	}
	holder := func(id int) int { return table.Index(account.FieldID, strconv.Itoa(id)) }
	id := wanted.ID
	if id == 0 {
		for id = firstFreeID; holder(id) >= 0; {
			id++
		}
	} else if other := holder(id); other >= 0 {
		return table, fmt.Errorf("%s cannot have the number %d, which %s has; choose another, or none", wanted.Name, id, table[other][account.FieldName])
	}
	return append(table, append([]string{wanted.Name, "x", strconv.Itoa(id)}, rest...)), nil
}

func join(groups account.Table, user protocol.Account) error {
	for _, name := range user.Groups {
		at := groups.Index(account.FieldName, name)
		if at < 0 {
			return fmt.Errorf("%s cannot join the group %s, which the sandbox does not have", user.Name, name)
		}
		if members := &groups[at][account.FieldMembers]; !slices.Contains(strings.Split(*members, ","), user.Name) {
			*members = strings.TrimPrefix(*members+","+user.Name, ",")
		}
	}
	return nil
}

func (s *system) makeHome(user []string) error {
	name := "/home/" + user[account.FieldName]
	home := s.resolve(name)
	if s.isHosts(home) || s.exists(name) {
		return nil
	}
	uid, badUID := strconv.Atoi(user[account.FieldID])
	gid, badGID := strconv.Atoi(user[account.FieldGID])
	return errors.Join(badUID, badGID, os.MkdirAll(home, 0o750), os.Lchown(home, uid, gid))
}

// shareWithGroup lets agent's group do what agent may in its home and volumes.
// What a workspace holds keeps the modes that it was declared with.
func (s *system) shareWithGroup() error {
	for _, top := range append([]string{s.resolve(protocol.AgentHome)}, s.volumes...) {
		err := filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
			var info fs.FileInfo
			if err == nil {
				info, err = entry.Info()
			}
			if err != nil || info.Mode().Type()&^fs.ModeDir != 0 {
				return nil //nolint:nilerr // it has gone
			}
			if uid, gid := owner(info); uid == s.uid && gid == s.gid && !s.isHosts(path) {
				if shared := info.Mode() | info.Mode()&0o700>>3; shared != info.Mode() {
					err = os.Chmod(path, shared)
				}
			}
			if err == nil && info.IsDir() && (s.isHosts(path) || path == s.workspace) {
				return fs.SkipDir
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
