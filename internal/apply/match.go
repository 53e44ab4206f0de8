package apply

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/sbx/sbx/internal/api"
)

// Mark is the key of metadata that says from which folder something was applied.
// It is stored with the thing itself, so it outlasts an interruption or a lost lock.
const Mark = "sbx_apply"

const maxMark = 512

// Find takes an ID or a name. Of several with one name, it takes the one that was applied.
func Find(all []api.Resource, kind, wanted string) (api.Resource, error) {
	var named []api.Resource
	for _, r := range all {
		if r.ID == wanted {
			return r, nil
		} else if r.Name == wanted {
			named = append(named, r)
		}
	}
	switch applied := slices.IndexFunc(named, func(r api.Resource) bool { return r.Metadata[Mark] != "" }); {
	case applied >= 0:
		return named[applied], nil
	case len(named) == 1:
		return named[0], nil
	case len(named) > 1:
		return api.Resource{}, fmt.Errorf("%d %ss are called %q; give an ID, such as %s", len(named), kind, wanted, named[0].ID)
	}
	return api.Resource{}, &api.Error{Code: api.CodeNotFound, Message: fmt.Sprintf("there is no %s %q", kind, wanted), Next: "make it with `sbx apply`"}
}

func markOf(folder string) string {
	characters := []rune(folder)
	return string(characters[:min(len(characters), maxMark)])
}

// match finds what a document made before, if that is still there.
func (p *Plan) match(d *Document, l *lock) (*api.Resource, error) {
	applied := func(fits func(api.Resource) bool) *api.Resource {
		if i := slices.IndexFunc(p.existing[d.Kind], func(r api.Resource) bool { return r.Metadata[Mark] != "" && fits(r) }); i >= 0 {
			return &p.existing[d.Kind][i]
		}
		return nil
	}
	entries := l.Homes[p.Home]
	named := applied(func(r api.Resource) bool { return r.Name == d.Name })
	if named == nil { // the file may have given it a new name
		return applied(func(r api.Resource) bool {
			return findDocument(p.documents, d.Kind, r.Name) == nil &&
				slices.ContainsFunc(entries, func(e lockEntry) bool { return e.ID == r.ID && e.File == filepath.Base(d.File) })
		}), nil
	}
	from := named.Metadata[Mark]
	_, err := os.Stat(from)
	if moved := errors.Is(err, fs.ErrNotExist); moved || p.Adopt || from == markOf(l.folder) || slices.ContainsFunc(entries, func(e lockEntry) bool { return e.ID == named.ID }) {
		return named, nil
	}
	return nil, d.Fault("name", fmt.Errorf("the %s %s was applied from %s; choose another name, or add --adopt to update it from here", d.Kind, d.Name, from))
}
