package atomicfile

import (
	"path/filepath"
	"testing"
	"time"
)

func TestLookEndsWithAWriteOrAMoment(t *testing.T) {
	lasting := func() Look { return Look{time.Now().Add(time.Hour), changes.Load()} }
	if lasting().Recent() {
		t.Error("a look is shared unasked")
	}
	ShareLooks()
	defer sharing.Store(false)
	look := lasting()
	if !look.Recent() || (Look{time.Now().Add(-lookLifetime), changes.Load()}).Recent() {
		t.Error("only a young look is recent")
	}
	if err := Write(filepath.Join(t.TempDir(), "file"), nil, 0o600); err != nil || look.Recent() {
		t.Errorf("a look outlasts a write: %v", err)
	}
}
