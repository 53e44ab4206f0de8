package e2e

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/sbx/sbx/internal/kittest"
	"github.com/sbx/sbx/internal/signature/sigstoretest"
)

func TestKeylessSigningAtAPrivateSigstore(t *testing.T) {
	const alex = "alex@example.test"
	u, sigstore := newAuthor(t), sigstoretest.Start(t)
	service, root := sigstore.Service, filepath.Join(u.root, "trusted_root.json")
	writeFile(t, root, string(service.TrustedRoot))
	for key, value := range map[string]string{
		"fulcioURL": service.FulcioURL, "rekorURL": service.RekorURL, "timestampURL": service.TimestampURL, "oidcIssuer": service.OIDCIssuer, "trustedRoot": root,
	} {
		u.must("settings", "set", "sigstore."+key, value)
	}
	folder, reference := u.mixin("tools", ""), kittest.Referrers(t).Host+"/team/tools:1"
	as := func(command, kit, identity string, more ...string) []string {
		return slices.Concat([]string{"kit", command, kit, "--certificate-identity", identity, "--certificate-oidc-issuer", service.OIDCIssuer}, more)
	}

	u.refused([]string{"kit", "sign", folder}, "--identity-token")
	u.must("kit", "sign", folder, "--identity-token", sigstore.Token(alex))
	requests := sigstore.Requests()
	equal(t, "the signer", decode[kitVerdict](t, u.must(as("verify", folder, alex, "--json")...)).Identity, alex)
	u.must("kit", "verify", folder, "--certificate-identity-regexp", `^alex@`, "--certificate-oidc-issuer-regexp", `^http://127\.`)
	u.refused(as("verify", folder, "sam@example.test"), alex, "not a trusted identity")
	u.refused([]string{"kit", "verify", folder, "--certificate-identity", alex, "--certificate-oidc-issuer", "https://other.example.test"}, "from the issuer")
	u.refused([]string{"kit", "verify", folder, "--certificate-identity", alex}, "needs --certificate-oidc-issuer")
	equal(t, "requests made by verifying", sigstore.Requests(), requests)

	token, logged := filepath.Join(u.root, "token"), sigstore.LogSize()
	writeFile(t, token, sigstore.Token(alex)+"\r\n")
	u.must("kit", "sign", folder, "--identity-token-file", token, "--tlog-upload=false")
	equal(t, "entries in the log", sigstore.LogSize(), logged)
	u.refused(as("verify", folder, alex), "--insecure-ignore-tlog")
	u.must(as("verify", folder, alex, "--insecure-ignore-tlog")...)

	job := u
	for name, value := range sigstore.GitHubEnv() {
		job = job.with(name + "=" + value)
	}
	job.must("kit", "push", folder, reference, "--sign")
	u.must(as("verify", reference, sigstoretest.WorkflowIdentity)...)
	contains(t, u.must(as("provenance", reference, sigstoretest.WorkflowIdentity)...), "VERIFIED, signed by "+sigstoretest.WorkflowIdentity)

	person, opened := u.withBrowser()
	screen := person.terminal(40, 200, "kit", "sign", reference)
	check(t, sigstoretest.Browse(opened().String()))
	equal(t, "exit code", screen.wait(), 0)
	u.must(as("verify", reference, sigstoretest.BrowserIdentity)...)
	u.must(as("verify", reference, sigstoretest.WorkflowIdentity)...)
}
