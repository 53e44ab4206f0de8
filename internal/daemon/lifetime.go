package daemon

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/store"
)

const longestTTL = 10 * 365 * 24 * time.Hour

func checkTTL(request api.TTLRequest, current *api.Lifetime) error {
	switch {
	case request.TTL < 0 || 0 < request.TTL && request.TTL < time.Second || request.TTL > longestTTL:
		return refuse(api.CodeInvalid, "give a time such as 30m or 12h", "a lifetime is between a second and ten years")
	case !slices.Contains([]string{"", api.OnTimeoutStop, api.OnTimeoutDelete}, request.OnTimeout):
		return refuse(api.CodeInvalid, "choose stop or delete", "%.40q is not something to do on a timeout", request.OnTimeout)
	case current == nil && request.TTL == 0 && request.OnTimeout != "":
		return refuse(api.CodeInvalid, "give it a lifetime too, such as 30m", "--on-timeout has no effect on a sandbox that has no lifetime")
	}
	return nil
}

func (d *daemon) setTTL(r *http.Request, request api.TTLRequest) (api.Sandbox, error) {
	e, err := d.sandboxes.ready(r.Context(), r.PathValue("name"))
	if err != nil {
		return api.Sandbox{}, err
	}
	if err := checkTTL(request, e.snapshot().Lifetime); err != nil {
		return api.Sandbox{}, err
	}
	if request.Extend && e.snapshot().Lifetime == nil {
		return api.Sandbox{}, refuse(api.CodeInvalid, "set one by leaving out the +", "sandbox '%s' has no lifetime to extend", e.name)
	}
	err = d.update(r.Context(), e, nil, func(record *store.Sandbox) { record.Lifetime = changedLifetime(record.Lifetime, request, time.Now()) })
	d.auditChange(r.Context(), e, "set", describeLifetime(e.snapshot().Lifetime), err)
	return survey(r.Context(), []*entry{e})[0], err
}

func changedLifetime(current *api.Lifetime, request api.TTLRequest, now time.Time) *api.Lifetime {
	if request.Off || current == nil && request.TTL == 0 {
		return nil
	}
	next := *cmp.Or(current, &api.Lifetime{OnTimeout: api.OnTimeoutStop})
	next.OnTimeout = cmp.Or(request.OnTimeout, next.OnTimeout)
	switch {
	case request.TTL == 0:
	case !request.Extend:
		next.TTL, next.ExpiresAt = request.TTL, now.Add(request.TTL).UTC()
	case next.ExpiresAt.IsZero():
		next.TTL = min(next.TTL+request.TTL, longestTTL)
	default:
		next.ExpiresAt = now.Add(min(max(next.ExpiresAt.Sub(now), 0)+request.TTL, longestTTL)).UTC()
	}
	return &next
}

// startClock gives a sandbox that is new, or was stopped for its lifetime, the whole of it.
func startClock(record *store.Sandbox) {
	if old := record.Lifetime; old != nil && old.ExpiresAt.IsZero() {
		record.Lifetime = &api.Lifetime{ExpiresAt: time.Now().Add(old.TTL).UTC(), TTL: old.TTL, OnTimeout: old.OnTimeout}
	}
}
