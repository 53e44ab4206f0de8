//go:build linux

package setup

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/pavlo-v-chernykh/keystore-go/v4"

	"github.com/sbx/sbx/internal/guest/protocol"
)

func (i image) newRoot() string {
	public, private, err := ed25519.GenerateKey(nil)
	i.must(err)
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private)
	i.must(err)
	return string(der)
}

func TestJavaTrustStoreFollowsTheBundle(t *testing.T) {
	i := newImage(t, nil)
	own, ours, kits := i.newRoot(), i.newRoot(), i.newRoot()
	expect := func(added string, want ...string) {
		t.Helper()
		i.apply(protocol.Setup{UID: os.Getuid(), GID: os.Getgid(), Certificates: []byte(added)})
		store := keystore.New()
		i.must(store.Load(strings.NewReader(i.read(protocol.JavaTrustStorePath)), []byte(javaStorePassword)))
		var got []string
		for _, alias := range store.Aliases() {
			entry, err := store.GetTrustedCertificateEntry(alias)
			i.must(err)
			got = append(got, string(entry.Certificate.Content))
		}
		slices.Sort(got)
		slices.Sort(want)
		if !slices.Equal(got, want) {
			t.Errorf("the store's %d certificates are not the %d expected", len(got), len(want))
		}
	}
	extend := func(text string) {
		i.must(os.WriteFile(i.root+protocol.CABundlePath, []byte(i.read(protocol.CABundlePath)+text), 0o644))
	}
	expect("")
	extend(certificate(own) + certificate("damaged") + certificate(own))
	expect(certificate(ours), own, ours)
	extend(certificate(kits))
	expect(certificate(ours), own, ours, kits)
	expect("", own, kits)
}
