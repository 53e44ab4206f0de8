package managed

import (
	"slices"
	"time"
)

// positioned is a thing with its place in a list, which is above 0.
type positioned[T any] struct {
	position int64
	value    T
}

func (p Paging) spans(at time.Time) bool {
	return p.from() <= at.UnixMicro() && at.UnixMicro() <= p.until()
}

// pageOf is [list] for things that are in no table. It takes them by rising position, and reorders them.
func pageOf[T any](p Paging, all []positioned[T]) Page[T] {
	page := Page[T]{Data: []T{}}
	forward := p.Ascending != p.Backward
	if !forward {
		slices.Reverse(all)
	}
	all = slices.DeleteFunc(all, func(e positioned[T]) bool {
		return forward && e.position <= p.After || !forward && p.After > 0 && e.position >= p.After
	})
	for _, e := range all[:min(len(all), p.Limit)] {
		page.Data = append(page.Data, e.value)
	}
	onward, back := &page.NextPage, &page.PrevPage
	if p.Backward {
		slices.Reverse(page.Data)
		onward, back = back, onward
	}
	if len(all) > p.Limit {
		*onward = cursor(all[p.Limit-1].position, p.Backward)
	}
	if p.After > 0 && len(all) > 0 {
		*back = cursor(all[0].position, !p.Backward)
	}
	return page
}
