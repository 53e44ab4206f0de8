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
	loans  int
}

// Start returns the offset up to which frames are acknowledged or dropped.
func (q *Queue) Start() uint64 { return q.start }

// End returns the offset of the next frame to be pushed.
func (q *Queue) End() uint64 { return q.end }

// Full reports whether the window is used up.
func (q *Queue) Full() bool { return q.end-q.start >= Window }

// Push adds a frame and takes it over: once released, its memory is reused.
func (q *Queue) Push(frame Frame) {
	q.entries = append(q.entries, entry{offset: q.end, frame: frame})
	q.end += frame.Span()
}

// At returns the frame that begins at offset, or nil. It is valid until it is released.
func (q *Queue) At(offset uint64) Frame {
	if e := q.find(offset); e != nil {
		return e.frame
	}
	return nil
}

// Loan is a frame that stays valid even if it is released meanwhile.
type Loan struct {
	Frame  Frame // nil if nothing was lent
	offset uint64
}

// Lend is [Queue.At] for a caller that lets go of the queue while it uses the frame.
func (q *Queue) Lend(offset uint64) Loan {
	e := q.find(offset)
	if e == nil {
		return Loan{}
	}
	e.loans++
	return Loan{e.frame, offset}
}

// Return ends a loan, if there is one.
func (q *Queue) Return(loan *Loan) {
	if e := q.find(loan.offset); e != nil && loan.Frame != nil {
		e.loans--
	}
	*loan = Loan{}
}

func (q *Queue) find(offset uint64) *entry {
	index, found := slices.BinarySearchFunc(q.entries, offset, func(e entry, offset uint64) int {
		return cmp.Compare(e.offset, offset)
	})
	if !found {
		return nil
	}
	return &q.entries[index]
}

// Release forgets the frames that end at or before offset.
func (q *Queue) Release(offset uint64) {
	for len(q.entries) > 0 && q.entries[0].offset+q.entries[0].frame.Span() <= offset {
		if q.entries[0].loans == 0 {
			recycle(q.entries[0].frame)
		}
		q.entries[0] = entry{}
		q.entries = q.entries[1:]
	}
	limit := q.end
	if len(q.entries) > 0 {
		limit = q.entries[0].offset
	}
	q.start = max(q.start, min(offset, limit))
}
