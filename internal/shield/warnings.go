package shield

import (
	"fmt"
	"path/filepath"

	"github.com/sbx/sbx/internal/plaintext"
)

// CommittedWarning is for hidden paths that the repository's history holds.
func CommittedWarning(names []string) string {
	return "hidden, but committed to git, where the agent can still read them: " + plaintext.Some(names)
}

// LoginsWarning is for the settings of a workspace's repository that hold a login.
func LoginsWarning(workspace string, settings []string) string {
	return fmt.Sprintf("the agent can read a password or token in %s: %s\nTake it out, and keep it in a credential helper for your own git and in `sbx secret set` for the agent's",
		filepath.Join(workspace, ".git", "config"), plaintext.Some(settings))
}
