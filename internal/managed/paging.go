package managed

import (
	"cmp"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

const defaultLimit, maxLimit = 20, 1000

// Page is the answer of every list.
type Page[T any] struct {
	Data     []T     `json:"data"`
	NextPage *string `json:"next_page"`
	PrevPage *string `json:"prev_page"`
}

// Paging is what a list's query says of which part it wants.
type Paging struct {
	Limit int
	// After is the position of the last thing seen, or 0. Backward asks for the page before it.
	After               int64
	Backward, Ascending bool
	// From and Until bound created_at, inclusively, unless they are zero.
	From, Until     time.Time
	IncludeArchived bool
}

func (p Paging) from() int64 {
	if p.From.IsZero() {
		return 0
	}
	return p.From.UnixMicro()
}

func (p Paging) until() int64 {
	if p.Until.IsZero() {
		return math.MaxInt64
	}
	return p.Until.UnixMicro()
}

func cursor(position int64, backward bool) *string {
	return new(map[bool]string{false: "after_", true: "before_"}[backward] + strconv.FormatInt(position, 10))
}

// readPaging takes the order that applies when the query names none.
func readPaging(r *http.Request, order string) (p Paging, err error) {
	query := r.URL.Query()
	if p.Limit, err = strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(defaultLimit))); err != nil || p.Limit < 1 || p.Limit > maxLimit {
		return p, invalid("limit", "it is a number from 1 to %d", maxLimit)
	}
	if order = cmp.Or(query.Get("order"), order); order != "asc" && order != "desc" {
		return p, invalid("order", "it is asc or desc")
	}
	if page := query.Get("page"); page != "" {
		direction, position, _ := strings.Cut(page, "_")
		if p.After, err = strconv.ParseInt(position, 10, 64); err != nil || p.After < 0 || direction != "after" && direction != "before" {
			return p, invalid("page", "it is not a cursor that a list gave")
		}
		p.Backward = direction == "before"
	}
	for comparison, shift := range map[string]time.Duration{"gt": time.Microsecond, "gte": 0, "lt": -time.Microsecond, "lte": 0} {
		field := "created_at[" + comparison + "]"
		if query.Get(field) == "" {
			continue
		}
		at, err := time.Parse(time.RFC3339Nano, query.Get(field))
		if err != nil {
			return p, invalid(field, "it is not an RFC 3339 time")
		}
		if at = at.Add(shift); comparison[0] == 'g' && at.After(p.From) {
			p.From = at
		} else if comparison[0] == 'l' && (p.Until.IsZero() || at.Before(p.Until)) {
			p.Until = at
		}
	}
	p.Ascending = order == "asc"
	p.IncludeArchived, err = readFlag(r, "include_archived")
	return p, err
}

func readFlag(r *http.Request, name string) (bool, error) {
	value, err := strconv.ParseBool(cmp.Or(r.URL.Query().Get(name), "false"))
	if err != nil {
		return false, invalid(name, "it is true or false")
	}
	return value, nil
}

// readList accepts both ways in which the SDKs write a list in a query.
func readList(r *http.Request, name string) []string {
	return slices.Concat(r.URL.Query()[name], r.URL.Query()[name+"[]"])
}

// list answers with the things that show accepts, newest first unless the query
// says otherwise. It leaves out the archived ones of a kind that embeds [Object].
func list[T, Shown any](r *http.Request, t table[T], parent string, show func(T) (Shown, bool)) (Page[Shown], error) {
	page := Page[Shown]{Data: []Shown{}}
	p, err := readPaging(r, "desc")
	if err != nil {
		return page, err
	}
	var first, last int64
	more := false
	err = t.scan(r.Context(), parent, p, func(position int64, value T) bool {
		if object, ok := any(value).(interface{ isArchived() bool }); ok && object.isArchived() && !p.IncludeArchived {
			return true
		}
		shown, wanted := show(value)
		if more = wanted && len(page.Data) == p.Limit; wanted && !more {
			page.Data, first, last = append(page.Data, shown), cmp.Or(first, position), position
		}
		return !more
	})
	onward, back := &page.NextPage, &page.PrevPage
	if p.Backward {
		slices.Reverse(page.Data)
		onward, back = back, onward
	}
	if more {
		*onward = cursor(last, p.Backward)
	}
	if p.After > 0 && first > 0 {
		*back = cursor(first, !p.Backward)
	}
	return page, err
}
