package stream

import (
	"encoding/binary"
	"math/bits"
	"sync"
)

// Large frames are reused: collecting them would cost more than moving them.
// Their room is a power of two, so that none is less than half full.
const (
	leastPooledBits = 14
	chunkBits       = 17
	// Chunk is the most that one read puts in a frame.
	Chunk = 1 << chunkBits
)

var pools [chunkBits - leastPooledBits + 1]sync.Pool

// poolFor returns nil for a size that is not pooled.
func poolFor(size int) (pool *sync.Pool, room int) {
	power := bits.Len(uint(size - 1))
	if power < leastPooledBits || power > chunkBits {
		return nil, size
	}
	return &pools[power-leastPooledBits], 1 << power
}

// allocate returns a frame with a payload of size bytes, none of them set.
func allocate(size int) Frame {
	pool, room := poolFor(size)
	if pool != nil {
		if spare, ok := pool.Get().(*Frame); ok {
			return (*spare)[:headerSize+size]
		}
	}
	return make(Frame, headerSize+size, headerSize+room)
}

// recycle takes a frame that nothing refers to any more.
func recycle(frame Frame) {
	if pool, room := poolFor(cap(frame) - headerSize); pool != nil && cap(frame) == headerSize+room {
		pool.Put(&frame)
	}
}

func (f Frame) label(kind Kind) Frame {
	f[0] = byte(kind)
	binary.BigEndian.PutUint32(f[1:], uint32(len(f)-headerSize))
	return f
}

// Buffer is memory to read into, which becomes a frame without a copy when it
// is well filled. The zero value is ready.
type Buffer struct{ frame Frame }

// Room returns [Chunk] bytes to fill, which are valid until [Buffer.Frame].
func (b *Buffer) Room() []byte {
	if b.frame == nil {
		b.frame = allocate(Chunk)
	}
	return b.frame.Payload()
}

// Frame returns a frame of the first size bytes of [Buffer.Room].
func (b *Buffer) Frame(kind Kind, size int) Frame {
	if size <= Chunk/2 {
		return NewFrame(kind, b.Room()[:size])
	}
	frame := b.frame[:headerSize+size]
	b.frame = nil
	return frame.label(kind)
}
