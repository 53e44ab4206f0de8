package snapshot

import (
	"os"

	"golang.org/x/sys/unix"
)

// flush syncs the folder's file system, which is far quicker than syncing each chunk.
func flush(folder string) {
	if file, err := os.Open(folder); err == nil {
		_ = unix.Syncfs(int(file.Fd())) // a chunk is checked whenever it is read
		_ = file.Close()
	}
}
