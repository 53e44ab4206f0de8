package signature_test

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/signature"
)

func savedOnWindows(text []byte) []byte {
	return append([]byte("\xef\xbb\xbf"), bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))...)
}

func TestEncryptedKey(t *testing.T) {
	t.Parallel()
	private, public, err := signature.GenerateKey([]byte("pässword"))
	if err != nil {
		t.Fatal(err)
	}
	path := writeFile(t, t.TempDir(), "my kéy", savedOnWindows(private))
	if err := os.Chmod(path, 0o644); err != nil {
		t.Fatal(err)
	}
	if got := must(signature.LoadKeyFile(path, password("pässword"))).PublicPEM(); !bytes.Equal(got, public) {
		t.Errorf("public key = %s, want %s", got, public)
	}
	_, err = signature.LoadKey(private, password("other"))
	wantError(t, err, signature.ErrWrongPassword)
	_, err = signature.LoadKey(private, func() ([]byte, error) { return nil, os.ErrClosed })
	wantError(t, err, os.ErrClosed)
}

func TestPlainKeys(t *testing.T) {
	key := newP256()
	want := encodePEM("PUBLIC KEY", must(x509.MarshalPKIXPublicKey(key.Public())))
	sec1 := encodePEM("EC PRIVATE KEY", must(x509.MarshalECPrivateKey(key)))
	for name, data := range map[string][]byte{
		"PKCS 8": pkcs8(key), "SEC 1": sec1, "CRLF and BOM": savedOnWindows(sec1),
		"after parameters": slices.Concat(encodePEM("EC PARAMETERS", []byte{6, 0}), sec1),
	} {
		loaded, err := signature.LoadKey(data, func() ([]byte, error) { return nil, os.ErrInvalid })
		if err != nil || !bytes.Equal(loaded.PublicPEM(), want) {
			t.Errorf("%s: another key, or the error %v", name, err)
		}
	}
}

func TestUnusableKeys(t *testing.T) {
	for want, data := range map[string][]byte{
		"is ECDSA P-384":       pkcs8(must(ecdsa.GenerateKey(elliptic.P384(), rand.Reader))),
		"is ED25519":           pkcs8(ed25519.NewKeyFromSeed(make([]byte, 32))),
		`"RSA PRIVATE KEY"`:    encodePEM("RSA PRIVATE KEY", []byte{1}),
		"OpenSSL's encryption": encodePEM("ENCRYPTED PRIVATE KEY", []byte{1}),
		"is a public key":      newKey().PublicPEM(),
		"encrypted key is dam": encodePEM("ENCRYPTED SIGSTORE PRIVATE KEY", []byte("{")),
		"private key is dam":   encodePEM("PRIVATE KEY", []byte{1}),
		"not in PEM format":    nil,
		"at most 64 KiB":       make([]byte, 1<<20),
	} {
		_, err := signature.LoadKey(data, nil)
		wantError(t, err, nil, want)
	}
}

func TestPlainKeyFileMustBePrivate(t *testing.T) {
	path := writeFile(t, t.TempDir(), "my key", pkcs8(newP256()))
	must(signature.LoadKeyFile(path, nil))
	for _, mode := range []os.FileMode{0o640, 0o604} {
		if err := os.Chmod(path, mode); err != nil {
			t.Fatal(err)
		}
		_, err := signature.LoadKeyFile(path, nil)
		wantError(t, err, nil, path, "other users can read it")
		if !strings.Contains(hint.Of(err), "chmod 600 '") {
			t.Errorf("hint = %q", hint.Of(err))
		}
	}
}
