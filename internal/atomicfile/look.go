package atomicfile

import (
	"sync/atomic"
	"time"
)

// lookLifetime is too short for a person or a script to notice, and still
// saves a busy proxy nearly all of its stats.
const lookLifetime = 2 * time.Millisecond

var (
	sharing atomic.Bool
	changes atomic.Uint64
)

// ShareLooks lets every [Look] in this process last a moment. Without it, none does.
func ShareLooks() { sharing.Store(true) }

// Changed ends every [Look]. [Write] calls it; call it when another process may
// just have changed a file and expects that to show.
func Changed() { changes.Add(1) }

// Look is the moment at which a file was last checked. The zero value is not recent.
type Look struct {
	at      time.Time
	changes uint64
}

// NewLook is called before the check.
func NewLook() Look { return Look{time.Now(), changes.Load()} }

// Recent reports whether what was seen then may stand for now.
func (l Look) Recent() bool {
	return sharing.Load() && l.changes == changes.Load() && time.Since(l.at) < lookLifetime
}
