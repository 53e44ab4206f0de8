package provenance

import (
	"testing"
	"time"

	"github.com/sbx/sbx/internal/signature"
	"github.com/sbx/sbx/kit"
)

func describe(t testing.TB, manifest, reference string) kit.Attachment {
	statement, err := Describe(kit.Source{}, reference, kit.Pushed{Pinned: "example.test/kit@sha256:0", Manifest: []byte(manifest)}, time.Now())
	if err != nil {
		t.Fatal(err)
	}
	return kit.Attachment{MediaType: kit.ProvenanceType, Content: statement}
}

func TestStatementOfAnotherKitIsPassedOver(t *testing.T) {
	junk := []kit.Attachment{describe(t, "other", "moved"), {MediaType: kit.ProvenanceType, Content: []byte("{}")}, {MediaType: "text/plain", Content: []byte("x")}}
	if found, ok := Choose(t.Context(), junk, []byte("ours"), nil, signature.Options{}); ok {
		t.Errorf("chose %+v", found)
	}
	found, ok := Choose(t.Context(), append(junk, describe(t, "ours", "newest"), describe(t, "ours", "older")), []byte("ours"), nil, signature.Options{})
	if !ok || found.PushedAs != "newest" || found.Refusal == nil {
		t.Errorf("chose %+v", found)
	}
}

func TestRemoteIsPublishedWithoutItsLogin(t *testing.T) {
	for remote, want := range map[string]string{
		"https://alex:secret@example.test:8443/team/kits.git?token=secret": "git+https://example.test:8443/team/kits.git",
		"https://secret@example.test/kits#secret":                          "git+https://example.test/kits",
		"git@example.test:team/kits.git":                                   "git+ssh://example.test/team/kits.git",
		"/home/alex/kits":                                                  "",
		"file:///home/alex/kits":                                           "",
	} {
		if got := publicAddress(remote); got != want {
			t.Errorf("%s: got %q, want %q", remote, got, want)
		}
	}
}

func FuzzNothingVerifiesWithoutASigner(f *testing.F) {
	f.Add(describe(f, "ours", "kit").Content, kit.ProvenanceType)
	f.Add([]byte(`{"dsseEnvelope": {}}`), "application/json")
	f.Fuzz(func(t *testing.T, content []byte, mediaType string) {
		if found, ok := Choose(t.Context(), []kit.Attachment{{MediaType: mediaType, Content: content}}, []byte("ours"), nil, signature.Options{}); ok && found.Refusal == nil {
			t.Errorf("verified: %+v", found)
		}
	})
}
