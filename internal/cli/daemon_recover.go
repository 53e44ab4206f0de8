package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/database"
	"github.com/sbx/sbx/internal/home"
	"github.com/sbx/sbx/internal/store"
	"github.com/sbx/sbx/internal/timeline"
)

func newDaemonRecoverCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "recover",
		Short: "Set a damaged database aside, and carry on from its spare copy",
		Long: "Set a damaged database aside, and carry on from its spare copy. The state has such a copy; the\n" +
			"egress log and the audit timeline have none, and start empty. Nothing is deleted, and a sound\n" +
			"database is left alone.",
		Example: "  sbx daemon recover",
		Args:    arguments(0, 0),
		RunE:    func(cmd *cobra.Command, _ []string) error { return runDaemonRecover(cmd.Context(), a) },
	}
}

func runDaemonRecover(ctx context.Context, a *app) error {
	l, err := locateDaemon()
	if err != nil {
		return err
	}
	if err := l.Home.Ensure(); err != nil {
		return err
	}
	state, logs, err := findDamage(ctx, l.Home)
	if err != nil {
		return err
	}
	if !state && len(logs) == 0 {
		return a.result("The state, the egress log and the audit timeline are sound; `sbx diagnose` checks the other databases")
	}
	if err := l.WhileStopped(ctx, a.runningDaemon().Shutdown, func() error { return a.mend(ctx, l.Home) }); err != nil {
		return err
	}
	if _, err := a.daemon().Daemon(ctx); err != nil {
		return err
	}
	return a.result("Recovered; `sbx diagnose` names anything that is left over")
}

func findDamage(ctx context.Context, h home.Home) (state bool, logs []string, err error) {
	damaged := func(verdict error) bool {
		if verdict != nil && !errors.Is(verdict, database.ErrDamaged) && !errors.Is(verdict, fs.ErrNotExist) {
			err = errors.Join(err, verdict)
		}
		return errors.Is(verdict, database.ErrDamaged)
	}
	state = damaged(store.Verify(ctx, h.StateDatabase()))
	for _, path := range []string{h.EgressDatabase(), timeline.Database(h.TimelineFolder())} {
		if damaged(database.Verify(ctx, path)) {
			logs = append(logs, path)
		}
	}
	return state, logs, err
}

// mend looks again, since another command may have been first.
func (a *app) mend(ctx context.Context, h home.Home) error {
	state, logs, err := findDamage(ctx, h)
	for _, path := range logs {
		if err == nil {
			err = a.setAside(path)
		}
	}
	if err != nil || !state {
		return err
	}
	if err := a.setAside(h.StateDatabase()); err != nil {
		return err
	}
	switch made, err := store.Restore(ctx, h.StateDatabase()); {
	case err != nil:
		return fmt.Errorf("restore the spare copy: %w", err)
	case made.IsZero():
		a.warn("there is no spare copy, so sbx starts with no sandboxes or rules")
	default:
		a.note("restored the sandboxes and rules as of %s", made.Format(time.DateTime))
	}
	return nil
}

func (a *app) setAside(path string) error {
	aside, err := database.SetAside(path)
	if aside != "" {
		a.note("the damaged file is now %s", aside)
	}
	return err
}
