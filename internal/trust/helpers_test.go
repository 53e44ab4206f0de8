package trust

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/kittest"
	"github.com/sbx/sbx/internal/org"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/signature"
	"github.com/sbx/sbx/internal/signature/sigstoretest"
	"github.com/sbx/sbx/kit"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// policyWith stores settings, given as key and value, on a machine with no administrator's file.
func policyWith(t *testing.T, pairs ...string) Policy {
	t.Helper()
	return policyUnder(t, t.TempDir(), nil, pairs...)
}

func policyUnder(t *testing.T, orgFolder string, variables map[string]string, pairs ...string) Policy {
	t.Helper()
	defer func(old string) { org.Folder = old }(org.Folder)
	org.Folder = orgFolder
	path := filepath.Join(t.TempDir(), "settings.json")
	for pair := range slices.Chunk(pairs, 2) {
		_, err := settings.Set(path, pair[0], pair[1])
		check(t, err)
	}
	stored, err := settings.Load(path, variables)
	check(t, err)
	return Policy{Settings: stored, Service: func() (signature.Service, error) { return signature.Service{Offline: true}, nil }}
}

// author signs kits. Entry is what kit.trustedSigners needs to trust it.
type author struct {
	*signature.Signer
	entry string
}

func newAuthor(t *testing.T) author {
	t.Helper()
	key := sigstoretest.NewKey(t)
	folder := t.TempDir()
	kittest.WriteFiles(t, folder, map[string]string{"key.pub": string(key.PublicPEM())})
	return author{signature.NewKeySigner(key), fmt.Sprintf(`[{"key": %q}]`, filepath.Join(folder, "key.pub"))}
}

func (a author) required(t *testing.T, more ...string) Policy {
	t.Helper()
	return policyWith(t, append([]string{settings.KitRequireSignature, "true", settings.KitTrustedSigners, a.entry, settings.KitAllowedSources, `["*"]`}, more...)...)
}

func (a author) bundle(t *testing.T, source kit.Source) []byte {
	t.Helper()
	payload, err := source.SignedPayload()
	check(t, err)
	bundle, err := a.Sign(t.Context(), payload)
	check(t, err)
	return bundle
}

func (a author) sign(t *testing.T, folder string) string {
	t.Helper()
	kittest.WriteFiles(t, folder, map[string]string{kit.SignatureFile: string(a.bundle(t, load(t, folder)))})
	return folder
}

func (a author) attach(t *testing.T, reference string, bundle []byte) {
	t.Helper()
	attachment := kit.Attachment{MediaType: "application/vnd.dev.sigstore.bundle.v0.3+json", Content: bundle}
	check(t, kit.Attach(t.Context(), reference, kit.SignatureType, attachment, kit.Remote{}))
}

func mixinSpec(name string) string { return "schemaVersion: \"2\"\nkind: mixin\nname: " + name + "\n" }

func agentSpec(name, parent string, mixins ...string) string {
	return fmt.Sprintf("schemaVersion: \"2\"\nkind: sandbox\nname: %s\nextends: %q\nmixins: %s\n", name, parent, asJSON(append([]string{}, mixins...)))
}

func writeKit(t *testing.T, spec string) string {
	t.Helper()
	folder := t.TempDir()
	kittest.WriteFiles(t, folder, map[string]string{"spec.yaml": spec, "files/home/note": "one\ntwo\n"})
	return folder
}

func load(t *testing.T, reference string) kit.Source {
	t.Helper()
	source, err := kit.Load(t.Context(), reference, kit.LoadOptions{})
	check(t, err)
	return source
}

func push(t *testing.T, folder, reference string) string {
	t.Helper()
	pushed, err := kit.Push(t.Context(), load(t, folder), reference, kit.Remote{})
	check(t, err)
	return pushed.Pinned
}

// refused expects a refusal with these words in it or its hint, and returns both.
func refused(t *testing.T, err error, words ...string) string {
	t.Helper()
	if !errors.Is(err, ErrRefused) {
		t.Fatalf("got %v, want a refusal with %q", err, words)
	}
	text := err.Error() + "\n" + hint.Of(err)
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("no %q in:\n%s", word, text)
		}
	}
	return text
}
