package memory

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/plaintext"
)

const (
	leadingNote     = "MEMORY.md"
	maxIndexLines   = 40
	maxIndexBytes   = 4 << 10
	maxSummaryBytes = 120
)

// Index lists a copy's notes in Markdown, each with its first line, for an
// agent's instructions. It is short, and holds no HTML comment and no control
// character but its line breaks. It is empty for [WriteOnly], and without notes.
func (db *DB) Index(ctx context.Context, c Copy) (string, error) {
	if err := c.Check(); err != nil || c.Mode == WriteOnly {
		return "", err
	}
	var index strings.Builder
	err := inStore(ctx, db.read, c.Store, func(h *history) error {
		v, err := h.view(c)
		if err != nil {
			return err
		}
		paths := slices.Sorted(maps.Keys(v.notes))
		if at := slices.Index(paths, leadingNote); at > 0 {
			paths = slices.Insert(slices.Delete(paths, at, at+1), 0, leadingNote)
		}
		for i, path := range paths {
			content, err := v.content(path)
			if err != nil {
				return err
			}
			line := indexLine(path, string(content))
			if i == maxIndexLines || index.Len()+len(line) > maxIndexBytes-len("- and 99999 more\n") {
				fmt.Fprintf(&index, "- and %d more\n", len(paths)-i)
				break
			}
			index.WriteString(line)
		}
		return nil
	})
	return index.String(), err
}

func indexLine(path, content string) string {
	line := "- " + path
	first, _, _ := strings.Cut(strings.TrimLeft(content, "#- \t\r\n"), "\n")
	if first = strings.TrimSpace(clip(first, maxSummaryBytes)); first != "" {
		line += ": " + plaintext.Line(first)
	}
	return strings.NewReplacer("<!--", "&lt;!--", ">", "&gt;").Replace(line) + "\n"
}
