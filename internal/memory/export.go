package memory

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"io"
)

// An export is a line with the format's name and number, then one line of JSON
// for each record: the forgotten IDs, each version followed by its changes, and
// last the SHA-256 of all before it. A note's bytes follow its change's line.
const (
	formatName   = "sbx-memory "
	formatNumber = "1"
)

// record has exactly one field set.
type record struct {
	Forgotten string         `json:"forgotten,omitempty"`
	Version   *versionRecord `json:"version,omitempty"`
	Change    *changeRecord  `json:"change,omitempty"`
	SHA256    string         `json:"sha256,omitempty"`
}

type versionRecord struct {
	Number  int    `json:"number"`
	ID      string `json:"id"`
	Millis  int64  `json:"at_ms"`
	Action  Action `json:"action"`
	Sandbox string `json:"sandbox,omitempty"`
	Run     string `json:"run,omitempty"`
}

type changeRecord struct {
	Path   string `json:"path"`
	Bytes  int    `json:"bytes,omitempty"`
	Remove bool   `json:"remove,omitempty"`
}

// Export writes a store with its whole history, but not its pending changes.
// If it refuses, it has written nothing.
func (db *DB) Export(ctx context.Context, store string, w io.Writer) error {
	return inStore(ctx, db.read, store, func(h *history) error {
		if h.used.versions > h.bound.versions || h.used.bytes > h.bound.bytes || h.last >= maxVersionNumber {
			return h.tooLong() // a merge can leave more than an import takes
		}
		l, err := h.lineage()
		if err != nil {
			return err
		}
		steps, err := h.steps()
		if err != nil {
			return err
		}
		// The buffer keeps its first error, which the later writes and Flush return.
		buffer, sum := bufio.NewWriter(w), sha256.New()
		out := io.MultiWriter(buffer, sum)
		put := func(r record) { _ = json.NewEncoder(out).Encode(r) }
		_, _ = io.WriteString(out, formatName+formatNumber+"\n")
		for _, id := range l.forgotten {
			put(record{Forgotten: id})
		}
		for _, v := range l.versions {
			put(record{Version: &versionRecord{v.Number, v.ID, v.At.UnixMilli(), v.Action, v.Sandbox, v.Run}})
			for _, s := range steps[v.Number] {
				to, err := h.text(s.to)
				if err != nil {
					return err
				}
				put(record{Change: &changeRecord{s.path, s.to.size, s.to.hash == ""}})
				if _, err := out.Write(to.content); err != nil {
					return err
				}
			}
		}
		put(record{SHA256: hex.EncodeToString(sum.Sum(nil))})
		return buffer.Flush()
	})
}
