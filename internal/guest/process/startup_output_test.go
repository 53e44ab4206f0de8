//go:build linux

package process

import (
	"testing"

	"github.com/sbx/sbx/internal/guest/protocol"
)

func TestStartupOutputIsHeldUntilAcknowledgedAndBounded(t *testing.T) {
	s := NewStartup(nil)
	s.output.add(protocol.OutputPiece{Data: []byte("one")})
	first, _ := s.Output(0)
	s.output.add(protocol.OutputPiece{Data: []byte("two")})
	for _, end := range []uint64{first.End, 0} { // 0 is a new daemon's
		if got, _ := s.Output(end); got.Lost || len(got.Pieces) != 1 || string(got.Pieces[0].Data) != "two" {
			t.Errorf("after %d: %+v", end, got)
		}
	}
	for range 100 {
		s.output.add(protocol.OutputPiece{Data: make([]byte, pipeSize)})
	}
	if got, _ := s.Output(first.End); !got.Lost || got.End != 102 || len(got.Pieces)*pipeSize > pendingLimit {
		t.Errorf("a flood left %d pieces, up to %d, lost: %t", len(got.Pieces), got.End, got.Lost)
	}
}
