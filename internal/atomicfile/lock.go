package atomicfile

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

const (
	lockPatience = time.Minute
	lockRetry    = 5 * time.Millisecond
)

// Lock makes editors of path take turns, within and between processes. It
// creates the file's folder, private, if that is missing.
func Lock(path string) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), lockPatience)
	defer cancel()
	lock := flock.New(path + ".lock")
	if _, err := lock.TryLockContext(ctx, lockRetry); err != nil {
		return nil, fmt.Errorf("lock %s against other editors: %w", path, err)
	}
	Changed() // by the last editor, perhaps
	return func() { _ = lock.Close() }, nil
}
