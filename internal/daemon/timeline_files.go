package daemon

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/sbx/sbx/internal/apikey"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/timeline"
)

const (
	ownersFilesDocument = "audited-settings-and-keys"
	ownersFilesEvery    = 500 * time.Millisecond
)

// ownersFiles follows the settings and the API keys, which the CLI or an editor
// changes without the daemon, and perhaps while there is none.
type ownersFiles struct {
	mu       sync.Mutex
	keys     *apikey.Store
	settings *settings.Settings
	// seen holds a digest for each setting that is not at its default, and for each key.
	seen struct {
		Settings map[string]string `json:"settings"`
		Keys     map[string]string `json:"keys"`
	}
}

func (d *daemon) loadOwnersFiles(ctx context.Context) error {
	d.ownersFiles.keys = apikey.NewStore(d.home.APIKeysFile())
	return d.store.Document(ctx, ownersFilesDocument, &d.ownersFiles.seen)
}

func (d *daemon) watchOwnersFiles(ctx context.Context) {
	for ticks := time.Tick(ownersFilesEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			d.auditOwnersFiles()
		}
	}
}

// afterOwnersFiles puts a change on record before any request that it bears on.
func (d *daemon) afterOwnersFiles(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		d.auditOwnersFiles()
		next.ServeHTTP(w, r)
	})
}

// auditOwnersFiles passes over a file that cannot be read, since nothing in it applies.
func (d *daemon) auditOwnersFiles() {
	f := &d.ownersFiles
	f.mu.Lock()
	defer f.mu.Unlock()
	var records []timeline.Record
	if current, err := d.settings.Current(); err == nil && current != f.settings {
		records = f.takeSettings(current)
	}
	if keys, err := f.keys.List(); err == nil {
		records = append(records, f.takeKeys(keys)...)
	}
	if len(records) == 0 || d.wasReset.Load() {
		return
	}
	for _, record := range records {
		d.audited(asActor(d.lifetime, "user"), nil, record)
	}
	if err := d.store.SetDocument(d.lifetime, ownersFilesDocument, f.seen); err != nil {
		d.log.Warn("the next daemon may audit changes of settings or API keys again", "error", err)
	}
}

func (f *ownersFiles) takeSettings(current *settings.Settings) (records []timeline.Record) {
	now := map[string]string{}
	for _, s := range current.Records(true) {
		if s.Source == settings.SourceDefault {
			continue
		}
		if now[s.Key] = fingerprint(s.Source + " " + s.Text()); now[s.Key] == f.seen.Settings[s.Key] {
			continue
		}
		record := timeline.Record{Kind: timeline.Setting, Action: "set", Subject: s.Key}
		switch s.Value.(type) {
		case bool, int: // text may hold a login, and any API key reads the timeline
			record.Detail = "to " + s.Text()
		}
		if s.Source == settings.SourceOrg {
			record.Actor, record.Detail = "daemon", details(record.Detail, "fixed by the organisation")
		}
		records = append(records, record)
	}
	for _, key := range slices.Sorted(maps.Keys(f.seen.Settings)) {
		if now[key] == "" {
			records = append(records, timeline.Record{Kind: timeline.Setting, Action: "unset", Subject: key})
		}
	}
	f.settings, f.seen.Settings = current, now
	return records
}

// takeKeys tells a key from an earlier one of its name.
func (f *ownersFiles) takeKeys(keys []apikey.Key) (records []timeline.Record) {
	now := map[string]string{}
	for _, key := range keys {
		now[key.Name] = fingerprint(key.SHA256)
	}
	note := func(action string, these, others map[string]string) {
		for _, name := range slices.Sorted(maps.Keys(these)) {
			if these[name] != others[name] {
				records = append(records, timeline.Record{Kind: timeline.Secret, Action: action, Subject: "API key " + name})
			}
		}
	}
	note("removed", f.seen.Keys, now)
	note("created", now, f.seen.Keys)
	f.seen.Keys = now
	return records
}

func fingerprint(text string) string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(text))) }
