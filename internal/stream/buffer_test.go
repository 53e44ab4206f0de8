package stream

import (
	"bytes"
	"testing"
)

func TestLentFrameSurvivesItsRelease(t *testing.T) {
	for _, size := range []int{1, Chunk / 8, Chunk/2 + 1, Chunk} {
		var queue Queue
		var buffer Buffer
		fill := func(with byte) Frame {
			copy(buffer.Room(), bytes.Repeat([]byte{with}, size))
			return buffer.Frame(KindStdout, size)
		}
		queue.Push(fill('a'))
		loan := queue.Lend(0)
		for range 20 {
			queue.Release(queue.End())
			queue.Push(fill('b'))
		}
		if want := NewFrame(KindStdout, bytes.Repeat([]byte{'a'}, size)); !bytes.Equal(loan.Frame, want) {
			t.Errorf("a frame of %d bytes was overwritten", size)
		}
	}
}
