package signature_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/enginetest"
	"github.com/sbx/sbx/internal/signature"
	"github.com/sbx/sbx/internal/signature/sigstoretest"
)

const cosignPassword = "correct horse"

// cosignCLI runs the real cosign in a folder that holds the payload. Its proxy
// refuses, and fails the test on, any request that is not for loopback.
type cosignCLI struct {
	t          *testing.T
	dir, proxy string
}

func newCosign(t *testing.T) cosignCLI {
	if _, err := exec.LookPath("cosign"); err != nil {
		enginetest.Missing(t, "this test needs cosign 3, which scripts/with-test-setup.sh installs")
	}
	t.Parallel()
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("cosign tried to reach %s", r.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(proxy.Close)
	c := cosignCLI{t, t.TempDir(), proxy.URL}
	c.write("payload", payload)
	c.write("other", []byte("other bytes"))
	return c
}

func (c cosignCLI) write(name string, data []byte) { writeFile(c.t, c.dir, name, data) }
func (c cosignCLI) read(name string) []byte        { return must(os.ReadFile(filepath.Join(c.dir, name))) }

func (c cosignCLI) try(arguments string) ([]byte, error) {
	command := exec.CommandContext(c.t.Context(), "cosign", strings.Fields(arguments)...)
	command.Dir = c.dir
	command.Env = []string{"HOME=" + c.dir, "COSIGN_PASSWORD=" + cosignPassword, "HTTPS_PROXY=" + c.proxy, "HTTP_PROXY=" + c.proxy}
	return command.CombinedOutput()
}

func (c cosignCLI) run(arguments string) {
	c.t.Helper()
	if output, err := c.try(arguments); err != nil {
		c.t.Fatalf("cosign %s: %v\n%s", arguments, err, output)
	}
}

// verifies checks that a command accepts the payload and nothing else.
func (c cosignCLI) verifies(arguments string) {
	c.t.Helper()
	c.run(arguments + " payload")
	if _, err := c.try(arguments + " other"); err == nil {
		c.t.Errorf("cosign %s accepts other bytes", arguments)
	}
}

func TestCosignVerifiesOursWithItsKey(t *testing.T) {
	cosign := newCosign(t)
	cosign.run("generate-key-pair")
	cosign.run("trusted-root create --out root.json")
	signer := signature.NewKeySigner(must(signature.LoadKey(cosign.read("cosign.key"), password(cosignPassword))))
	cosign.write("ours.json", must(signer.Sign(t.Context(), payload)))
	cosign.verifies("verify-blob --key cosign.pub --bundle ours.json --trusted-root root.json --insecure-ignore-tlog")
	cosign.write("statement.json", must(signer.SignStatement(t.Context(), statementAbout(payload))))
	cosign.verifies("verify-blob-attestation --key cosign.pub --bundle statement.json --type slsaprovenance1 --trusted-root root.json --insecure-ignore-tlog")
}

func TestWeVerifyCosignsWithOurKey(t *testing.T) {
	cosign := newCosign(t)
	private, public, err := signature.GenerateKey([]byte(cosignPassword))
	if err != nil {
		t.Fatal(err)
	}
	cosign.write("our.key", private)
	cosign.run("signing-config create --out config.json")
	cosign.run("trusted-root create --out root.json")
	cosign.run("sign-blob --yes --key our.key --bundle theirs.json --signing-config config.json --trusted-root root.json payload")
	must(signature.Verify(t.Context(), cosign.read("theirs.json"), payload, []signature.Trusted{{Key: public}}, noNetwork(t)))
	_, err = signature.Verify(t.Context(), cosign.read("theirs.json"), payload, trustKey(newKey()), noNetwork(t))
	wantError(t, err, signature.ErrWrongKey)
}

func TestCosignKeylessBothWays(t *testing.T) {
	cosign, sigstore := newCosign(t), sigstoretest.Start(t)
	service := sigstore.Service
	cosign.write("root.json", service.TrustedRoot)
	verify := "verify-blob --bundle ours.json --trusted-root root.json --certificate-identity " + alice + " --certificate-oidc-issuer " + service.OIDCIssuer
	cosign.write("ours.json", must(keylessSigner(sigstore, false).Sign(t.Context(), payload)))
	cosign.verifies(verify)
	cosign.write("ours.json", must(keylessSigner(sigstore, true).Sign(t.Context(), payload)))
	cosign.verifies(verify + " --insecure-ignore-tlog --use-signed-timestamps")

	const details = ",api-version=1,start-time=2020-01-01T00:00:00Z,operator=example.test"
	cosign.run("signing-config create --out config.json --fulcio url=" + service.FulcioURL + details + " --rekor url=" + service.RekorURL + details + " --rekor-config ANY")
	cosign.write("token", []byte(sigstore.Token(alice)))
	cosign.run("sign-blob --yes --identity-token token --bundle theirs.json --signing-config config.json --trusted-root root.json payload")
	must(signature.Verify(t.Context(), cosign.read("theirs.json"), payload, trust(sigstore, alice), signature.Options{Service: service}))
}
