package signature_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/signature"
	"github.com/sbx/sbx/internal/signature/sigstoretest"
)

const alice = "alice@example.test"

var payload = []byte("the signed bytes\n")

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantError(t *testing.T, err, want error, texts ...string) {
	t.Helper()
	if err == nil || want != nil && !errors.Is(err, want) {
		t.Fatalf("error = %v, want %v %q", err, want, texts)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			t.Errorf("error = %q, want it to say %q", err, text)
		}
	}
}

func encodePEM(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

func pkcs8(key any) []byte { return encodePEM("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key))) }

func newP256() *ecdsa.PrivateKey { return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }

func newKey() *signature.Key { return must(signature.LoadKey(pkcs8(newP256()), nil)) }

func password(text string) func() ([]byte, error) {
	return func() ([]byte, error) { return []byte(text), nil }
}

func env(variables map[string]string) func(string) string {
	return func(name string) string { return variables[name] }
}

func keylessSigner(sigstore *sigstoretest.Sigstore, skipLog bool) *signature.Signer {
	return must(signature.NewKeylessSigner(sigstore.Service, signature.Keyless{Token: sigstore.Token(alice), SkipTransparencyLog: skipLog}))
}

func trust(sigstore *sigstoretest.Sigstore, identity string) []signature.Trusted {
	return []signature.Trusted{{Identity: identity, Issuer: sigstore.Service.OIDCIssuer}}
}

func trustKey(key *signature.Key) []signature.Trusted {
	return []signature.Trusted{{Key: key.PublicPEM()}}
}

func statementAbout(subject []byte) []byte {
	return fmt.Appendf(nil, `{"_type":"https://in-toto.io/Statement/v1","subject":[{"name":"kit","digest":{"sha256":"%x"}}],`+
		`"predicateType":"https://slsa.dev/provenance/v1","predicate":{"runDetails":{"builder":{"id":"https://example.test"}}}}`, sha256.Sum256(subject))
}

func writeFile(t *testing.T, dir, name string, data []byte) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// member finds the object that holds a dotted path's last name.
func member(document []byte, path string) (whole, parent map[string]any, name string) {
	if err := json.Unmarshal(document, &whole); err != nil {
		panic(err)
	}
	names := strings.Split(path, ".")
	parent = whole
	for _, name := range names[:len(names)-1] {
		parent = parent[name].(map[string]any)
	}
	return whole, parent, names[len(names)-1]
}

func get(document []byte, path string) any {
	_, parent, name := member(document, path)
	return parent[name]
}

func set(document []byte, path string, value any) []byte {
	whole, parent, name := member(document, path)
	parent[name] = value
	return must(json.Marshal(whole))
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// noNetwork is the public service behind a transport that fails the test.
func noNetwork(t *testing.T) signature.Options {
	return signature.Options{Service: signature.Service{Transport: transportFunc(func(r *http.Request) (*http.Response, error) {
		t.Errorf("unexpected request for %s", r.URL)
		return nil, errors.New("no network")
	})}}
}
