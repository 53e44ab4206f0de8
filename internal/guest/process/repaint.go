//go:build linux

package process

import (
	"slices"

	"github.com/sbx/sbx/internal/guest/screen"
	"github.com/sbx/sbx/internal/stream"
)

// screenWindow is smaller than [stream.Window], which pays for the screen's memory.
const screenWindow = 256 << 10

// outputFull reports whether output must wait. The caller holds mu.
func (p *Process) outputFull() bool {
	return p.output.Full() || p.screen != nil && p.output.End()-p.output.Start() >= screenWindow
}

// follow shows output to the screen, if one is kept. The caller holds mu.
func (p *Process) follow(output []byte) {
	if p.screen == nil {
		return
	}
	// Programs that ask where the cursor is give up when no terminal answers.
	if replies := p.screen.Write(output); len(replies) > 0 && p.attached == nil && p.owner.Attempt > 0 {
		p.child.terminal.typeIfRoom(replies)
		p.stale = true // a replay would ask again
	}
}

// resize sizes the terminal, if there is one. The caller holds mu.
func (p *Process) resize(size stream.Size) {
	if p.screen != nil {
		p.screen.Resize(int(size.Rows), int(size.Columns))
	}
	if p.child.terminal != nil {
		p.child.terminal.resize(size)
	}
}

// catchUp replaces the queued output with a picture of the screen, for an
// attacher that has missed some of what drew it. The caller holds mu.
func (p *Process) catchUp(greeting stream.Attach) {
	newcomer := greeting.Session != p.owner.Session && p.owner.Attempt > 0
	if p.screen == nil || !newcomer && !p.stale {
		return
	}
	if greeting.Size != (stream.Size{}) {
		p.resize(greeting.Size)
	}
	picture := p.screen.Paint()
	if greeting.Resumed {
		picture = append([]byte(screen.Wipe), picture...)
	}
	p.replaceOutput(picture)
	p.stale = false
}

func (p *Process) replaceOutput(picture []byte) {
	p.output.Release(p.output.End())
	for part := range slices.Chunk(picture, stream.Chunk) {
		p.output.Push(stream.NewFrame(stream.KindStdout, part))
	}
}

// dropScreen frees the screen of a program that has ended. The caller holds mu.
func (p *Process) dropScreen() {
	if p.screen != nil && p.stale && p.attached == nil {
		p.replaceOutput(append([]byte(screen.Wipe), p.screen.Paint()...))
	}
	p.screen = nil
}
