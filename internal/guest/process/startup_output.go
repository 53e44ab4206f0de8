//go:build linux

package process

import (
	"slices"
	"sync"
	"time"

	"github.com/sbx/sbx/internal/guest/protocol"
)

const (
	// A step never waits for the daemon, so output beyond this is dropped.
	pendingLimit  = 256 << 10
	pieceOverhead = 64
	outputWait    = time.Minute
)

// pendingOutput holds the steps' output until the daemon has it. Its zero value is empty.
type pendingOutput struct {
	mu     sync.Mutex
	pieces []protocol.OutputPiece
	size   int
	// Pieces are numbered. Those from acknowledged up to first were lost.
	acknowledged, first uint64
	grown               chan struct{}
}

func (p *pendingOutput) add(piece protocol.OutputPiece) {
	p.mu.Lock()
	defer p.mu.Unlock()
	piece.Data = slices.Clone(piece.Data)
	p.pieces, p.size = append(p.pieces, piece), p.size+len(piece.Data)+pieceOverhead
	for p.size > pendingLimit {
		p.dropFirst()
	}
	if p.grown != nil {
		close(p.grown)
		p.grown = nil
	}
}

func (p *pendingOutput) dropFirst() {
	p.size -= len(p.pieces[0].Data) + pieceOverhead
	p.pieces[0] = protocol.OutputPiece{}
	p.pieces, p.first = p.pieces[1:], p.first+1
}

// Output answers [protocol.CallStartupOutput].
func (s *Startup) Output(end uint64) (protocol.StartupOutput, error) {
	p := &s.output
	p.mu.Lock()
	defer p.mu.Unlock()
	p.acknowledged = max(p.acknowledged, end)
	for len(p.pieces) > 0 && p.first < end {
		p.dropFirst()
	}
	if len(p.pieces) == 0 {
		if p.grown == nil {
			p.grown = make(chan struct{})
		}
		grown := p.grown
		p.mu.Unlock()
		select {
		case <-grown:
		case <-time.After(outputWait):
		}
		p.mu.Lock()
	}
	return protocol.StartupOutput{Pieces: slices.Clone(p.pieces), Lost: p.first > p.acknowledged, End: p.first + uint64(len(p.pieces))}, nil
}
