package envupload

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/envfile"
	"github.com/sbx/sbx/sandbox"
)

func TestEntriesGoInParallelUnderALimitUntilOneFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var begun atomic.Int32
		stalled := make(chan struct{})
		sender := Sender{
			Pin: func(envfile.Entry) string { begun.Add(1); return "" },
			Daemon: api.NewClient(func(context.Context) (net.Conn, error) {
				<-stalled
				return nil, errors.New("no daemon")
			}),
		}
		m, request := envfile.Manifest{Entries: slices.Repeat([]envfile.Entry{{Path: "a", Kind: envfile.KindFile, Mode: 0o644}}, 3*atOnce)}, new(api.CreateRequest)
		Describe(m, request)
		go func() {
			synctest.Wait()
			close(stalled)
		}()
		if _, err := sender.Send(t.Context(), m, request, func(sandbox.Progress) {}); err == nil || begun.Load() != atOnce {
			t.Errorf("%d entries were begun: %v", begun.Load(), err)
		}
	})
}
