package proxy

import (
	"slices"
	"strings"
	"sync"

	"github.com/sbx/sbx/proxy/internal/scrub"
)

// ledger remembers the secrets that a gateway has handled, since a host may
// echo one that has been rotated, or that was given to another host.
type ledger struct {
	mu      sync.Mutex
	entries []ledgerEntry // the most recently used last
	plain   *scrub.Scrubber

	// Texts that a client has a hand in stay out of entries, which it could flush.
	extras   []string
	extended *scrub.Scrubber
}

type ledgerEntry struct {
	service, secret string
	basic           string // the token, if the secret is sent as a password
}

// scrubber remembers credentials, and returns a scrubber for all that is
// remembered and for extras. It is nil if there is nothing to scrub.
func (l *ledger) scrubber(credentials []Credential, extras []string) *scrub.Scrubber {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.remember(credentials)
	if len(extras) > 0 {
		if l.extended == nil || !slices.Equal(l.extras, extras) {
			l.extras, l.extended = extras, l.build(extras)
		}
		return l.extended
	}
	if l.plain == nil && len(l.entries) > 0 {
		l.plain = l.build(nil)
	}
	return l.plain
}

func (l *ledger) remember(credentials []Credential) {
	changed := false
	for _, c := range credentials {
		e := ledgerEntry{service: c.Service, secret: c.Secret}
		if c.Username != "" {
			e.basic = strings.TrimRight(c.basicToken(), "=")
		}
		if i := slices.Index(l.entries, e); i >= 0 {
			l.entries = slices.Delete(l.entries, i, i+1)
		} else {
			changed = true
		}
		l.entries = append(l.entries, e)
	}
	if !changed {
		return
	}
	l.plain, l.extended = nil, nil
	// A limit for each service keeps one that rotates often from pushing out the others.
	counts, old := map[string]int{}, len(l.entries)-len(credentials)
	for i := len(l.entries) - 1; i >= 0; i-- {
		service := l.entries[i].service
		if counts[service]++; i < old && (counts[service] > maxSecretsPerService || len(l.entries)-i > maxSecrets) {
			l.entries = slices.Delete(l.entries, i, i+1)
		}
	}
}

func (l *ledger) build(extras []string) *scrub.Scrubber {
	secrets := slices.Clone(extras)
	for _, e := range l.entries {
		secrets = append(secrets, e.secret, e.basic)
	}
	return scrub.New(secrets...)
}
