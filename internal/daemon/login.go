package daemon

import (
	"sync"
	"time"
)

// signInPatience is how long a user may take over a sign-in page.
const signInPatience = 15 * time.Minute

// logins is the daemon's part in OAuth. Its zero value is ready.
type logins struct {
	// browsed holds, by sandbox ID, when the user's browser was opened for it.
	browsed sync.Map
}

// expect notes that the user is signing in for a sandbox, so that its next
// login may replace the one that all sandboxes share.
func (l *logins) expect(sandboxID string) { l.browsed.Store(sandboxID, time.Now()) }
