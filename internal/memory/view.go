package memory

// view is what a sandbox's folder should hold: the store's notes, under that
// sandbox's own pending changes.
type view struct {
	*tree
	from *txn
	copy Copy
}

func (h *history) view(c Copy) (view, error) {
	if c.Mode != Review {
		return view{h.tree, h.txn, c}, nil
	}
	own, err := collect(h.txn, func(s *step) []any { return []any{&s.path, &s.to.hash} },
		`SELECT path, hash FROM pending WHERE store = ? AND sandbox_id = ?`, c.Store, c.SandboxID)
	v, covered := view{newTree(), h.txn, c}, map[string]bool{}
	for _, s := range own {
		v.place(s.path, s.to)
		covered[s.path] = true
	}
	for path, n := range h.notes {
		if !covered[path] && !v.blocked(path) {
			v.place(path, n)
		}
	}
	return v, err
}

func (v view) content(path string) (content []byte, err error) {
	if n := v.notes[path]; n.hash == "" || n.change != 0 {
		stored, err := v.from.text(n)
		return stored.content, err
	}
	err = v.from.row(`SELECT content FROM pending WHERE store = ? AND sandbox_id = ? AND path = ?`, v.copy.Store, v.copy.SandboxID, path).Scan(&content)
	return content, err
}
