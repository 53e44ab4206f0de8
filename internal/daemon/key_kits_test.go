package daemon

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"

	oci "github.com/google/go-containerregistry/pkg/registry"

	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/store"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/sandbox"
)

func TestKeyGetsAKitByReferenceWithinItsLimits(t *testing.T) {
	k, server := serveKey(t), httptest.NewServer(oci.New(oci.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	team := server.Listener.Addr().String() + "/team/"
	request := func(name, body string) string {
		source := kit.Source{Reference: name, SpecName: "spec.yaml", Spec: fmt.Appendf(nil, "schemaVersion: \"2\"\nkind: mixin\nname: %s\n%s", name, body)}
		if _, err := kit.Push(t.Context(), source, team+name+":1", kit.Remote{}); err != nil {
			t.Fatal(err)
		}
		return fmt.Sprintf(`{"name": "box", "kits": [{"reference": "shell"}, {"reference": "%s%s:1"}]}`, team, name)
	}
	plain := request("plain", "permissions: {network: {allow: [a.test]}}")
	k.expect("POST /v1/reviews", plain, http.StatusForbidden, settings.KitAllowedSources)
	storeSettings(t, k.home.SettingsFile(), fmt.Sprintf(`"kit.allowedSources": [%q], "kit.allowLocalKits": false`, team))
	k.expect("POST /v1/reviews", plain, http.StatusInternalServerError, k.engine) // the last check
	k.expect("POST /v1/reviews", request("strong", "security: {privileged: true}"), http.StatusForbidden, settings.APIAllowPrivileged)
}

func TestKeysConsentIsNotRememberedAsTheOwners(t *testing.T) {
	state, err := store.Open(t.Context(), filepath.Join(t.TempDir(), "state.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer state.Close()
	d := &daemon{store: state}
	for i, ctx := range []context.Context{asKey(t.Context(), "ci"), t.Context()} {
		e := &entry{plan: new(kit.Plan)}
		e.consenting.Store(true)
		_ = d.saver(ctx, e, nil)(sandbox.Config{Plan: e.plan}) // the consent comes before the record
		if agreed, err := state.HasConsent(ctx, e.plan.Digest()); err != nil || agreed != (i > 0) {
			t.Errorf("key %q: consent %v, %v", keyOf(ctx), agreed, err)
		}
	}
}
