package settings_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/org"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/upstream"
	"github.com/sbx/sbx/secret"
)

// underOrg stores the user's keys and values, installs a file with these
// settings, and returns the path of the user's own.
func underOrg(t *testing.T, fixed string, own ...string) string {
	t.Helper()
	org.Folder = filepath.Join(t.TempDir(), "sbx")
	t.Cleanup(func() { org.Folder = "" })
	path := filepath.Join(t.TempDir(), "settings.json")
	for i := 0; i < len(own); i += 2 {
		if _, err := settings.Set(path, own[i], own[i+1]); err != nil {
			t.Fatal(err)
		}
	}
	for _, err := range []error{os.Mkdir(org.Folder, 0o755), os.WriteFile(org.Path(), []byte("version: 1\nsettings: {"+fixed+"}\n"), 0o644)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	return path
}

func TestRequiredSignaturesFixWhatCouldUndoThem(t *testing.T) {
	path := underOrg(t, "kit.requireSignature: true", settings.KitRequireSignature, "false", settings.KitIgnoreTransparencyLog, "true")
	got, err := settings.Load(path, map[string]string{
		"DOCKER_SANDBOXES_KIT_REQUIRE_SIGNATURE": "false", "DOCKER_SANDBOXES_KIT_TRUSTED_SIGNERS": `[{"key":"/mine.pub"}]`,
	})
	if err != nil {
		t.Fatal(err)
	}
	if !got.Bool(settings.KitRequireSignature) || got.Bool(settings.KitIgnoreTransparencyLog) || got.Signers()[0].Key != "" {
		t.Errorf("the user's values won: %+v", got.Records(false))
	}
	if _, err := settings.Set(path, settings.SigstoreTrustedRoot, ""); err == nil || !strings.Contains(err.Error(), org.Path()+":2") {
		t.Errorf("setting the trusted root: %v", err)
	}
}

func TestAFixedProxyTakesOnlyTheUsersLogin(t *testing.T) {
	shell := upstream.Variables{HTTPS: "http://shell.test:1", NoProxy: "*", Override: "direct", OverrideNoProxy: "*"}
	for own, want := range map[string]string{
		"direct":                    "http://corp.test:3128",
		"http://alex@other.test:1":  "http://corp.test:3128",
		"http://zoe@corp.test:3128": "http://zoe:@corp.test:3128",
	} {
		path := underOrg(t, "proxy: http://corp.test:3128", "proxy", own, "proxy.sandbox", "direct", "no_proxy", "*", "no_proxy.daemon", "*",
			settings.NetworkHosts, `{"example.com":"192.0.2.1"}`)
		stored, err := settings.Load(path, nil)
		if err != nil || len(stored.Hosts()) > 0 {
			t.Fatalf("%v, or the user's hosts stayed", err)
		}
		for _, traffic := range []upstream.Traffic{upstream.Sandboxes, upstream.Own} {
			chosen, err := upstream.Choose(stored, traffic, shell, func(secret.Key) (string, error) { return "", secret.ErrNotFound })
			if err != nil {
				t.Fatal(err)
			}
			request := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "https://example.com", nil)
			if address, err := chosen.ProxyFunc()(request); err != nil || address == nil || address.String() != want {
				t.Errorf("%s with the user's %s: got %v, %v, want %s", traffic, own, address, err, want)
			}
		}
	}
}

func TestABadFixedSettingStopsEveryReader(t *testing.T) {
	for fixed, want := range map[string]string{
		"kit.requireSignatures: true":          "unknown setting",
		"kit.requireSignature: maybe":          "true or false",
		"proxy: 'http://alex:hunter2@corp:80'": "holds no login",
		"proxy.sshDirect: true":                "protect nothing",
	} {
		path := underOrg(t, fixed)
		_, loading := settings.Load(path, nil)
		_, watching := settings.NewWatcher(path).Org()
		for _, err := range []error{loading, watching} {
			if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "org.yaml:2") || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%s: got %v, want %q", fixed, err, want)
			}
		}
	}
}

func TestOrgGaps(t *testing.T) {
	for fixed, want := range map[string]string{
		"kit.trustedSigners: []":                                  "unsigned kits still load",
		"kit.allowedSources: [a.test]":                            "load it from a folder",
		"kit.allowedSources: [a.test], kit.allowLocalKits: false": "",
	} {
		underOrg(t, fixed)
		checked, err := settings.CheckOrg(org.Path())
		if err != nil {
			t.Fatal(err)
		}
		if gaps := strings.Join(checked.OrgGaps(), "\n"); !strings.Contains(gaps, want) || (gaps == "") != (want == "") {
			t.Errorf("%s: got %q, want %q", fixed, gaps, want)
		}
	}
}
