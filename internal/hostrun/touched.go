package hostrun

import (
	"time"

	"golang.org/x/sys/unix"
)

// touchedAt is when a file's inode last changed, which no program can set back.
// Where that cannot be told, it is now.
func touchedAt(name string) time.Time {
	var stat unix.Stat_t
	if unix.Stat(name, &stat) != nil {
		return time.Now()
	}
	return time.Unix(stat.Ctim.Unix())
}
