package sandbox

import (
	"context"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/guest/protocol"
)

// keep makes what set-up has done outlast an instance that is lost without warning.
func (s *Sandbox) keep(ctx context.Context) error {
	backend, err := s.host.Backend(ctx)
	if keeper, ok := backend.(Keeper); ok {
		return keeper.Keep(ctx, s.config.Instance.Key())
	}
	return err
}

// learnImage fills in the settings of an image that only a cluster's nodes can read.
func (s *Sandbox) learnImage(hello protocol.Hello) {
	base := s.config.Instance.Base
	if base == nil || len(base.Env) > 0 {
		return
	}
	learnt := *base
	learnt.WorkingDir = hello.Dir
	learnt.Env = slices.DeleteFunc(slices.Clone(hello.Environment), func(entry string) bool {
		return strings.HasPrefix(entry, "KUBERNETES_") || strings.HasPrefix(entry, "HOSTNAME=") || strings.HasPrefix(entry, "HOME=")
	})
	s.config.Instance.Base, s.config.Image = &learnt, learnt.ImageConfig
}
