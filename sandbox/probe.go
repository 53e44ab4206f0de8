package sandbox

import (
	"cmp"
	"context"
)

// Probe checks that the guest of a running sandbox answers before ctx ends, and
// starts nothing. If only programs that honour HTTPS_PROXY can reach the
// network, uncaptured says why; it comes from the sandbox and is untrusted.
func (s *Sandbox) Probe(ctx context.Context) (uncaptured string, err error) {
	guest, err := s.link.await(ctx)
	if err != nil {
		return "", s.silent()
	}
	if _, err := guest.Processes(ctx); err != nil {
		return "", s.silent()
	}
	if hello := guest.Hello(); !hello.Capture {
		return cmp.Or(hello.CaptureError, "no reason was given"), nil
	}
	return "", nil
}
