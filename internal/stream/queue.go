package stream

import (
	"cmp"
	"slices"
)

// Window is how far numbered frames may run ahead of their acknowledgement.
// The last frame may end beyond it.
const Window = 1 << 20

// Queue keeps numbered frames until they are acknowledged. The zero value is
// empty, at offset 0. It is not safe for concurrent use.
type Queue struct {
	start, end uint64
	entries    []entry
}

type entry struct {
	offset uint64
	frame  Frame
}

// Start returns the offset up to which frames are acknowledged or dropped.
func (q *Queue) Start() uint64 { return q.start }

// End returns the offset of the next frame to be pushed.
func (q *Queue) End() uint64 { return q.end }

// Full reports whether the window is used up.
func (q *Queue) Full() bool { return q.end-q.start >= Window }

// Push adds a frame, which must not change afterwards.
func (q *Queue) Push(frame Frame) {
	q.entries = append(q.entries, entry{q.end, frame})
	q.end += frame.Span()
}

// At returns the frame that begins at offset, or nil.
func (q *Queue) At(offset uint64) Frame {
	index, found := slices.BinarySearchFunc(q.entries, offset, func(e entry, offset uint64) int {
		return cmp.Compare(e.offset, offset)
	})
	if !found {
		return nil
	}
	return q.entries[index].frame
}

// Release forgets the frames that end at or before offset.
func (q *Queue) Release(offset uint64) {
	for len(q.entries) > 0 && q.entries[0].offset+q.entries[0].frame.Span() <= offset {
		q.entries[0] = entry{}
		q.entries = q.entries[1:]
	}
	limit := q.end
	if len(q.entries) > 0 {
		limit = q.entries[0].offset
	}
	q.start = max(q.start, min(offset, limit))
}
