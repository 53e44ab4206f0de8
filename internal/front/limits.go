package front

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/settings"
)

const maxHeaderBytes, maxAddresses = 64 << 10, 10_000

// allowance is a token bucket whose size and rate may change between uses. The zero value is full.
type allowance struct {
	mu    sync.Mutex
	spent float64
	at    time.Time
}

// take returns 0, or how long to wait for a token.
func (a *allowance) take(perSecond float64, burst int) time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := time.Now()
	a.spent, a.at = max(0, min(a.spent, float64(burst))-now.Sub(a.at).Seconds()*perSecond), now
	if lacking := a.spent + 1 - float64(burst); lacking > 0 {
		return max(time.Duration(lacking/perSecond*float64(time.Second)), 1)
	}
	a.spent++
	return 0
}

func overLimit(status int, setting, format string, args ...any) *refusal {
	return refuse(status, api.CodeLimit, "the server's owner can raise the setting "+setting, format, args...)
}

// begin counts a request as open, even if it refuses it.
func (h *holder) begin(limits *settings.Settings) *refusal {
	if most := limits.Int(settings.APIMaxOpenRequests); h.open.Add(1) > int64(most) {
		return overLimit(http.StatusTooManyRequests, settings.APIMaxOpenRequests, "this key is at its limit of %d open requests", most).after(time.Second)
	}
	rate, burst := limits.Int(settings.APIRequestsPerSecond), limits.Int(settings.APIRequestBurst)
	if wait := h.requests.take(float64(rate), burst); wait > 0 {
		return overLimit(http.StatusTooManyRequests, settings.APIRequestsPerSecond+" or "+settings.APIRequestBurst,
			"this key is past its limit of %d requests a second, with bursts of %d", rate, burst).after(wait)
	}
	return nil
}

type failedLogins struct {
	mu        sync.Mutex
	byAddress map[string]*allowance
}

func (f *failedLogins) count(remote string, limits *settings.Settings) *refusal {
	address, _, _ := net.SplitHostPort(remote)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.byAddress == nil || len(f.byAddress) >= maxAddresses {
		f.byAddress = map[string]*allowance{}
	}
	if f.byAddress[address] == nil {
		f.byAddress[address] = new(allowance)
	}
	most := limits.Int(settings.APIFailedLoginsPerMinute)
	if wait := f.byAddress[address].take(float64(most)/60, most); wait > 0 {
		return refuse(http.StatusTooManyRequests, api.CodeLimit, "send a good key, which is let in at once",
			"this address is past its limit of %d requests a minute without a good key (%s)", most, settings.APIFailedLoginsPerMinute).after(wait)
	}
	return nil
}

// checkHeader has a lower limit than net/http, whose refusal names none.
func checkHeader(r *http.Request) *refusal {
	size := len(r.RequestURI)
	for name, values := range r.Header {
		for _, value := range values {
			size += len(name) + len(value)
		}
	}
	if size > maxHeaderBytes {
		return refuse(http.StatusRequestHeaderFieldsTooLarge, api.CodeLimit, "send less", "the request's URL and header are larger than the limit of %d KiB", maxHeaderBytes>>10)
	}
	return nil
}

func tooLarge(r *http.Request, limit int64) *refusal {
	return overLimit(http.StatusRequestEntityTooLarge, sizeSetting(r), "the request is larger than the limit of %d MiB", limit>>20)
}

func sizeSetting(r *http.Request) string {
	if api.IsUpload(r) {
		return settings.APIMaxUploadMB
	}
	return settings.APIMaxRequestMB
}

// limitBody reads any body but an upload's, so that the daemon never waits for one.
func (s *server) limitBody(w http.ResponseWriter, r *http.Request, limits *settings.Settings) *refusal {
	limit := int64(limits.Int(sizeSetting(r))) << 20
	if r.ContentLength > limit {
		return tooLarge(r, limit)
	}
	if r.Body = http.MaxBytesReader(w, r.Body, limit); r.ContentLength == 0 || api.IsUpload(r) {
		return nil
	}
	control := http.NewResponseController(w)
	body, err := io.ReadAll(impatient{r.Body, control, s.patience})
	switch {
	case errors.As(err, new(*http.MaxBytesError)):
		return tooLarge(r, limit)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return refuse(http.StatusRequestTimeout, api.CodeLimit, "send it at once", "the request's body stalled for longer than the limit of %s", s.patience)
	case err != nil:
		return refuse(http.StatusBadRequest, api.CodeInvalid, "send it again", "the request's body is malformed or cut short")
	}
	_ = control.SetReadDeadline(time.Time{})
	r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
	return nil
}

type impatient struct {
	body     io.Reader
	control  *http.ResponseController
	patience time.Duration
}

func (i impatient) Read(p []byte) (int, error) {
	_ = i.control.SetReadDeadline(time.Now().Add(i.patience))
	return i.body.Read(p)
}
