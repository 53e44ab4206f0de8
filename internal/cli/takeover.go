package cli

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/launcher"
	"github.com/sbx/sbx/internal/version"
)

// connectToCurrent is [launcher.Launcher.Connect], but first replaces a daemon
// of an older release.
func (a *app) connectToCurrent(l launcher.Launcher, ctx context.Context) (net.Conn, error) {
	a.takingOver.Do(func() { a.takeOverErr = a.takeOver(ctx, l) })
	if a.takeOverErr != nil {
		return nil, a.takeOverErr
	}
	return l.Connect(ctx)
}

func (a *app) takeOver(ctx context.Context, l launcher.Launcher) error {
	own, _ := version.Current()
	daemon := api.NewClient(l.Dial)
	defer daemon.Close()
	if running, err := daemon.Daemon(ctx); err == nil && version.Compare(own, running.Version) <= 0 || errors.Is(err, launcher.ErrNotRunning) {
		return nil
	}
	var running api.Daemon
	replaced, err := l.Replace(ctx, func(ctx context.Context) (err error) {
		// Another command may have been first.
		if running, err = daemon.Daemon(ctx); err != nil || version.Compare(own, running.Version) <= 0 {
			return errors.New("there is no older daemon")
		}
		if err = daemon.Retire(ctx); api.HasCode(err, api.CodeInUse) {
			return launcher.ErrBusy
		} else if errors.Is(err, api.ErrDisconnected) { // it may hang up as it ends
			return nil
		}
		return err
	})
	if replaced {
		a.note("upgraded the daemon from %s to %s; sandboxes keep running", running.Version, own)
	}
	return err
}

// refuseDowngrade fails if the running daemon is of a newer release.
func (a *app) refuseDowngrade(ctx context.Context) error {
	own, _ := version.Current()
	if _, daemon, _ := a.daemonState(ctx); version.Compare(own, daemon.Version) < 0 {
		return hint.With(fmt.Errorf("the daemon (%s) is newer than this sbx (%s)", daemon.Version, own), "%s", version.Advice(own, daemon.Version))
	}
	return nil
}
