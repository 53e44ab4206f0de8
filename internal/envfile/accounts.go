package envfile

import (
	"strings"

	"github.com/sbx/sbx/internal/yamltree"
)

const (
	maxAccounts = 64
	agentID     = 1000
	// maxID stops short of nobody, and of what a user namespace leaves unmapped.
	maxID = 65533
)

// accounts holds the names that a manifest may use.
type accounts struct{ users, groups map[string]bool }

func validateAccounts(w writtenManifest, r *report) accounts {
	r.atMost("manifest.users", len(w.Users), maxAccounts)
	r.atMost("manifest.groups", len(w.Groups), maxAccounts)
	users, groups := newRegister("uid"), newRegister("gid")
	known := accounts{users.names, groups.names}
	for i, group := range w.Groups {
		groups.add(yamltree.Item("manifest.groups", i), group.Name, group.GID, r)
	}
	for i, user := range w.Users {
		field := yamltree.Item("manifest.users", i)
		users.add(field, user.Name, user.UID, r)
		for j, group := range user.Groups {
			r.require(yamltree.Item(field+".groups", j), group, "name a group")
			known.checkGroup(yamltree.Item(field+".groups", j), group, r)
		}
	}
	known.checkUser("manifest.runAs", w.RunAs, r)
	return known
}

func (a accounts) checkUser(field, name string, r *report) {
	if name != "" && !a.users[name] && !isBuiltIn(name) {
		r.errorf(field, "there is no user %.40q; add it to manifest.users, or name agent or root", name)
	}
}

func (a accounts) checkGroup(field, name string, r *report) {
	if name != "" && !a.groups[name] && !isBuiltIn(name) {
		r.errorf(field, "there is no group %.40q; add it to manifest.groups, or name agent or root", name)
	}
}

func isBuiltIn(name string) bool { return name == "agent" || name == "root" }

// register holds the names and numbers of either users or groups.
type register struct {
	idKey string
	names map[string]bool
	ids   map[int]string
}

func newRegister(idKey string) register {
	return register{idKey, map[string]bool{}, map[int]string{agentID: "agent"}}
}

func (g register) add(field, name string, id int, r *report) {
	switch {
	case name == "" || len(name) > 32 || !strings.Contains(lowerCase+"_", name[:1]) || strings.Trim(name, lowerCase+digits+"_-") != "":
		r.errorf(field+".name", `must be up to 32 lower-case letters, digits, "_" and "-", and start with a letter or "_"`)
	case isBuiltIn(name):
		r.errorf(field+".name", "every sandbox has %s already; remove it, or choose another name", name)
	case g.names[name]:
		r.errorf(field+".name", "%s is declared twice; keep one of the two", name)
	}
	g.names[name] = true
	switch holder, taken := g.ids[id]; {
	case !r.sets(field + "." + g.idKey):
	case id < 1 || id > maxID:
		r.errorf(field+"."+g.idKey, "must be from 1 to %d; leave it out for any free number", maxID)
	case taken:
		r.errorf(field+"."+g.idKey, "%d belongs to %.40s; choose another number", id, holder)
	default:
		g.ids[id] = name
	}
}
