package scrub

import (
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"
)

// byteRange is the range that a client asked for: first to last, or the
// final suffix bytes.
//
// A client could fetch a secret in slices too short to recognise. So the host
// is asked for a margin on both sides, which is scrubbed and then cut off.
type byteRange struct{ first, last, suffix int64 }

// widenRange rewrites a request's byte range and returns the original. It
// drops any that it cannot widen, which RFC 9110 section 14.2 permits.
func widenRange(header http.Header, margin int64) *byteRange {
	header.Del("Request-Range")
	value := strings.ToLower(strings.Join(header["Range"], ","))
	if !strings.Contains(value, "bytes") {
		return nil
	}
	header.Del("Range")
	from, to, found := strings.Cut(strings.TrimPrefix(value, "bytes="), "-")
	first, firstOK := parseOffset(from)
	last, lastOK := parseOffset(to)
	var wanted byteRange
	switch {
	case found && firstOK && to == "":
		wanted, value = byteRange{first: first, last: math.MaxInt64}, fmt.Sprintf("%d-", max(0, first-margin))
	case firstOK && lastOK && first <= last:
		wanted, value = byteRange{first: first, last: last}, fmt.Sprintf("%d-%d", max(0, first-margin), last+margin)
	case from == "" && lastOK && last > 0:
		wanted, value = byteRange{suffix: last, last: math.MaxInt64}, fmt.Sprintf("-%d", last+margin)
	default:
		return nil
	}
	header.Set("Range", "bytes="+value)
	header.Set("Accept-Encoding", "identity")
	return &wanted
}

// parseOffset leaves room to add a margin.
func parseOffset(s string) (int64, bool) {
	n, err := strconv.ParseUint(s, 10, 62)
	return int64(n), err == nil //nolint:gosec // 62 bits fit
}

// narrow makes a 206 response describe the range that the client asked for,
// and returns the part of its body that holds that range.
func (r byteRange) narrow(res *http.Response) (*window, error) {
	var start, end int64
	var size string
	_, err := fmt.Sscanf(res.Header.Get("Content-Range"), "bytes %d-%d/%s", &start, &end, &size)
	if r.suffix > 0 {
		r.first = max(0, end+1-r.suffix)
	}
	if err != nil || start < 0 || start > r.first || end < start {
		return nil, errors.New("the response's Content-Range does not match the request")
	}
	r.last = min(r.last, end)
	part := &window{skip: r.first - start, keep: max(0, r.last-r.first+1)}
	if part.keep == 0 {
		res.StatusCode = http.StatusRequestedRangeNotSatisfiable
		res.Header.Set("Content-Range", "bytes */"+size)
	} else {
		res.Header.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%s", r.first, r.last, size))
	}
	res.ContentLength = part.keep
	res.Header.Set("Content-Length", strconv.FormatInt(part.keep, 10))
	dropDigests(res.Header)
	return part, nil
}

// window passes on keep bytes after the first skip.
type window struct {
	dst        io.Writer
	skip, keep int64
}

func (w *window) Write(p []byte) (int, error) {
	from := min(w.skip, int64(len(p)))
	to := from + min(w.keep, int64(len(p))-from)
	w.skip -= from
	w.keep -= to - from
	if from < to {
		if _, err := w.dst.Write(p[from:to]); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}
