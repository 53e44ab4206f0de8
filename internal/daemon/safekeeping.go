package daemon

import (
	"context"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/internal/store"
)

const (
	spareEvery = time.Second
	// spareRestFactor keeps the copying of a large database to a twentieth of the time.
	spareRestFactor = 20
	// reserveSize lets the daemon start, and journal a removal, on a disk that has filled up.
	reserveSize = 4 << 20
)

// keepSafe maintains the state's spare copy and the disk's reserve, until the
// function that it returns has made a last copy.
func (d *daemon) keepSafe(ctx context.Context) (finish func(), err error) {
	spare, err := d.store.Spare(ctx)
	if err != nil {
		return nil, err
	}
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		defer spare.Close()
		d.refreshUntil(context.WithoutCancel(ctx), spare, stop)
	}()
	return func() { close(stop); <-stopped }, nil
}

func (d *daemon) refreshUntil(ctx context.Context, spare *store.Spare, stop <-chan struct{}) {
	for pause, failing, last := spareEvery, false, false; !last; {
		select {
		case <-stop:
			last = true
		case <-time.After(pause):
		}
		began := time.Now()
		err := spare.Refresh(ctx)
		if err != nil && !failing {
			d.log.Warn("cannot copy the state", "error", err)
		}
		pause, failing = max(spareEvery, spareRestFactor*time.Since(began)), err != nil
		d.keepReserve()
	}
}

func (d *daemon) keepReserve() {
	if info, err := os.Stat(d.home.Reserve()); (err != nil || info.Size() < reserveSize) && d.freeSpace() > 4*reserveSize {
		_ = os.WriteFile(d.home.Reserve(), make([]byte, reserveSize), 0o600) // the next round tries again
	}
}

// makeRoom gives up the reserve if the disk is all but full.
func (d *daemon) makeRoom() {
	if d.freeSpace() < reserveSize {
		_ = os.Remove(d.home.Reserve()) // it may be spent already
	}
}

func (d *daemon) freeSpace() uint64 {
	var disk unix.Statfs_t
	if unix.Statfs(d.home.Folder, &disk) != nil {
		return 0
	}
	return disk.Bavail * uint64(disk.Bsize)
}
