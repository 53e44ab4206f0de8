package attach

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sbx/sbx/internal/cli/interrupt"
	"github.com/sbx/sbx/internal/hint"
)

func TestWaitingForTheDaemonEnds(t *testing.T) {
	gone := errors.New("the process is gone")
	for away, want := range map[time.Duration]string{time.Hour: "within 60 seconds", time.Second: gone.Error()} {
		synctest.Test(t, func(t *testing.T) {
			var stderr strings.Builder
			began := time.Now()
			_, err := Run(t.Context(), Options{
				Dial: func(context.Context) (io.ReadWriteCloser, error) {
					if time.Since(began) < away {
						return nil, ErrDaemonAway
					}
					return nil, hint.With(gone, "run it again")
				},
				Patience: time.Minute, Stderr: &stderr, Signals: new(interrupt.Router),
			})
			if err == nil || !strings.Contains(err.Error(), want) || hint.Of(err) == "" || strings.Count(stderr.String(), "Waiting up to 60 seconds") != 1 {
				t.Errorf("got %v after %q", err, stderr.String())
			}
		})
	}
}
