package daemon

import (
	"context"
	"os"
	"strings"

	"github.com/google/uuid"

	"github.com/sbx/sbx/internal/atomicfile"
)

// homeIDFact outlives a reset, since it is how what is left in an engine is found.
const homeIDFact = "home-id"

// loadHomeID also keeps the ID in a file, so that it outlives a lost database.
func (d *daemon) loadHomeID(ctx context.Context) (string, error) {
	text, _ := os.ReadFile(d.home.IDFile()) // a new home has none
	kept := strings.TrimSpace(string(text))
	id, err := d.store.Fact(ctx, homeIDFact, func() (string, error) {
		if uuid.Validate(kept) == nil {
			return kept, nil
		}
		return uuid.NewString(), nil
	})
	if err == nil && id != kept {
		_ = atomicfile.Write(d.home.IDFile(), []byte(id+"\n"), 0o600) // a full disk must not keep `sbx rm` out
	}
	return id, err
}
