//go:build linux

// Package account finds a sandbox's users in its own files, since an image
// need not have a C library, and acts with their rights.
package account

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Agent is the name of the user, and the group, that agents run as.
const Agent = "agent"

// agentAlias means agent in kits, whatever number it has been given.
const agentAlias = "1000"

// Fields of /etc/passwd and /etc/group. Name and ID are in both.
const (
	FieldName    = 0
	FieldID      = 2
	FieldGID     = 3
	FieldMembers = 3
	fieldHome    = 5
	fieldShell   = 6
)

// User is an identity that a process or a file can have.
type User struct {
	Name, Home, Shell string
	UID, GID          int
	Groups            []int
}

// Table is a file such as /etc/passwd: the fields of each line.
type Table [][]string

// ReadTable reads a table. A missing file is an empty one.
func ReadTable(path string) (Table, error) {
	content, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return ParseTable(string(content)), nil
}

// ParseTable splits text into a table, keeping lines that are not entries.
func ParseTable(text string) Table {
	var table Table
	for line := range strings.Lines(text) {
		table = append(table, strings.Split(strings.TrimSuffix(line, "\n"), ":"))
	}
	return table
}

// Index returns the position of the first entry whose field has value, or -1.
func (t Table) Index(field int, value string) int {
	return slices.IndexFunc(t, func(entry []string) bool { return len(entry) > FieldGID && entry[field] == value })
}

// String returns the table as a file's content.
func (t Table) String() string {
	var text strings.Builder
	for _, entry := range t {
		text.WriteString(strings.Join(entry, ":") + "\n")
	}
	return text.String()
}

// Lookup resolves "user" or "user:group", each a name or a number, in the file
// system at root. "" and "1000" mean agent. A number needs no entry.
func Lookup(root, spec string) (User, error) {
	name, group, _ := strings.Cut(spec, ":")
	users, err := ReadTable(filepath.Join(root, "etc/passwd"))
	if err != nil {
		return User{}, err
	}
	groups, err := ReadTable(filepath.Join(root, "etc/group"))
	if err != nil {
		return User{}, err
	}
	if name == "" || name == agentAlias {
		name = Agent
	}
	user, found := users.user(name)
	if !found {
		return User{}, fmt.Errorf("the sandbox has no user %q: name one from its /etc/passwd, or a number", name)
	}
	if group != "" && (group != agentAlias || name != Agent) {
		number := group
		if index := groups.Index(FieldName, group); index >= 0 {
			number = groups[index][FieldID]
		}
		if user.GID, found = parseID(number); !found {
			return User{}, fmt.Errorf("the sandbox has no group %q: name one from its /etc/group, or a number", group)
		}
	}
	user.Groups = append([]int{user.GID}, groups.memberships(user.Name)...)
	return user, nil
}

func (t Table) user(name string) (User, bool) {
	index := t.Index(FieldName, name)
	if index < 0 {
		index = t.Index(FieldID, name)
	}
	if index < 0 {
		if name == "root" || name == "0" {
			return User{Name: "root", Home: "/root", Shell: "/bin/sh"}, true
		}
		uid, valid := parseID(name)
		return User{Name: name, Home: "/", Shell: "/bin/sh", UID: uid}, valid
	}
	entry := append(slices.Clone(t[index]), "", "", "")
	uid, validUID := parseID(entry[FieldID])
	gid, validGID := parseID(entry[FieldGID])
	return User{
		Name: entry[FieldName], UID: uid, GID: gid,
		Home:  cmp.Or(entry[fieldHome], "/"),
		Shell: cmp.Or(strings.TrimSpace(entry[fieldShell]), "/bin/sh"),
	}, validUID && validGID
}

func (t Table) memberships(name string) []int {
	var ids []int
	for _, entry := range t {
		if len(entry) > FieldMembers && slices.Contains(strings.Split(entry[FieldMembers], ","), name) {
			if id, valid := parseID(entry[FieldID]); valid {
				ids = append(ids, id)
			}
		}
	}
	return ids
}

// parseID refuses 2³²-1, which system calls take for "leave unchanged".
func parseID(text string) (int, bool) {
	id, err := strconv.ParseUint(text, 10, 32)
	return int(id), err == nil && id != 1<<32-1
}
