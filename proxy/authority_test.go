package proxy

import (
	"encoding/pem"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func TestRestoredAuthorityPassesStrictChecks(t *testing.T) {
	if _, err := exec.LookPath("openssl"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("openssl is not installed")
	}
	original := must(NewAuthority())
	restored := must(ParseAuthority(original.CertificatePEM(), must(original.KeyPEM())))
	save := func(data []byte) string {
		path := filepath.Join(t.TempDir(), "certificate.pem")
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	for host, check := range map[string]string{"a.test": "-verify_hostname", "192.0.2.1": "-verify_ip"} {
		leaf := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(restored.leaf(host)).Leaf.Raw})
		verify := exec.Command("openssl", "verify", "-x509_strict", "-purpose", "sslserver", check, host,
			"-CAfile", save(original.CertificatePEM()), save(leaf))
		if out, err := verify.CombinedOutput(); err != nil {
			t.Errorf("%s: %v: %s", host, err, out)
		}
	}
}

func TestAuthorityRefusesAnotherKey(t *testing.T) {
	if _, err := ParseAuthority(must(NewAuthority()).CertificatePEM(), must(must(NewAuthority()).KeyPEM())); err == nil {
		t.Error("accepted")
	}
}

func TestLeavesAreCachedWithinALimit(t *testing.T) {
	a := must(NewAuthority())
	if first := must(a.leaf("a.test")); first != must(a.leaf("a.test")) {
		t.Error("signed twice")
	}
	for i := range maxLeaves + 5 {
		must(a.leaf(fmt.Sprintf("host%d.test", i)))
	}
	if len(a.leaves) > maxLeaves {
		t.Errorf("%d leaves", len(a.leaves))
	}
}
