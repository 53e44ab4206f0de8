package daemon

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/apikey"
	"github.com/sbx/sbx/internal/atomicfile"
	"github.com/sbx/sbx/internal/timeline"
)

func TestSettingsAndKeysAreAuditedOnceAcrossDaemons(t *testing.T) {
	d, _ := withoutEngine(t)
	t.Cleanup(d.openTimeline())
	var query timeline.Query
	expect := func(want ...string) {
		t.Helper()
		d.auditOwnersFiles()
		var got []string
		err := d.timeline.Flush()
		succeed(t, err)
		query, err = d.timeline.Read(t.Context(), query, func(r timeline.Record) error {
			got = append(got, strings.TrimSpace(fmt.Sprintln(r.Actor, r.Kind, r.Action, r.Subject, r.Detail)))
			return nil
		})
		if err != nil || strings.Join(got, "; ") != strings.Join(want, "; ") {
			t.Fatalf("got %q, want %q: %v", got, want, err)
		}
	}
	store := func(values string) {
		storeSettings(t, d.home.SettingsFile(), values)
		atomicfile.Changed()
	}
	keys := apikey.NewStore(d.home.APIKeysFile())
	create := func() error { _, err := keys.Create("ci"); return err }
	expect()
	store(`"api.allowGPU": true, "api.allowedMounts": ["/private"], "audit.retentionDays": 7`)
	succeed(t, create())
	expect("user setting set api.allowGPU to true", "user setting set api.allowedMounts", "user setting set audit.retentionDays to 7", "user secret created API key ci")

	d.ownersFiles = ownersFiles{} // as in the next daemon
	succeed(t, d.loadOwnersFiles(t.Context()))
	expect()
	store(`"api.allowGPU": `)
	expect()
	store(`"api.allowGPU": true, "api.allowedMounts": ["/"]`)
	succeed(t, errors.Join(keys.Remove("ci"), create()))
	expect("user setting set api.allowedMounts", "user setting unset audit.retentionDays", "user secret removed API key ci", "user secret created API key ci")
}
