package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sbx/sbx/internal/kittest"
)

// newAuthor is a user who makes no sandbox.
func newAuthor(t *testing.T) *user {
	t.Helper()
	t.Parallel()
	return newBareUser(t, os.Getuid())
}

// plainKeyPair spares each command the seconds that opening an encrypted key takes.
func (u *user) plainKeyPair(name string) (private, public string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(u.t, err)
	privateDER, err := x509.MarshalPKCS8PrivateKey(key)
	check(u.t, err)
	publicDER, err := x509.MarshalPKIXPublicKey(key.Public())
	check(u.t, err)
	private, public = filepath.Join(u.root, name+".key"), filepath.Join(u.root, name+".pub")
	check(u.t, os.WriteFile(private, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: privateDER}), 0o600))
	writeFile(u.t, public, string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: publicDER})))
	return private, public
}

// script runs a shell with sbx on its PATH, behind a proxy that fails the test on any request beyond loopback.
func (u *user) script(text string) string {
	u.t.Helper()
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		u.t.Errorf("a request for %s", r.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	defer proxy.Close()
	command := exec.CommandContext(u.t.Context(), "sh", "-ec", text)
	command.Dir = u.work
	command.Env = u.with("PATH="+filepath.Dir(u.binary)+":"+os.Getenv("PATH"), "HTTPS_PROXY="+proxy.URL, "HTTP_PROXY="+proxy.URL).env
	output, err := command.CombinedOutput()
	if err != nil {
		u.t.Fatalf("%v\n%s\n%s", err, text, output)
	}
	return string(output)
}

type kitVerdict struct {
	Verified, Signed      bool
	Pinned, Key, Identity string
	Error                 string
	Commit                struct {
		Repository, ID, Dir string
		Modified            bool
	}
}

func TestPublishingManualWithCosignAndOras(t *testing.T) {
	kittest.Program(t, "cosign")
	kittest.Program(t, "oras")
	u, registry := newAuthor(t).with("COSIGN_PASSWORD=correct horse"), kittest.Distribution(t)
	host := strings.Replace(registry.Host, "127.0.0.1", "localhost", 1) // where oras uses plain HTTP
	u = u.with("DOCKER_CONFIG=" + kittest.Registry{Host: host}.DockerConfig(t))

	var steps string
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(readFile(t, "../docs/kit-publishing.md"), -1) {
		steps += block[1]
	}
	printed := u.script(strings.ReplaceAll(steps, "registry.example.com", host))
	equal(t, "verified by cosign", strings.Count(printed, "Verified OK"), 2)
	equal(t, "verified by sbx", strings.Count(printed, "VERIFIED: "), 3)
	contains(t, printed, "VERIFIED, signed by key")
	equal(t, "the referrers' tag", strings.Contains(u.script("oras repo tags "+host+"/team/config"), "sha256-"), true)

	theirs := host + "/team/theirs:1"
	u.script(`mkdir -p home/agent; echo hello > home/agent/greeting; tar -czf files.tgz home; cp team-config/spec.yaml .
		oras push ` + theirs + ` --config spec.yaml:application/vnd.docker.sandbox.kit.v2.spec+yaml files.tgz:application/vnd.oci.image.layer.v1.tar+gzip`)
	u.refused([]string{"kit", "pull", theirs}, "kit.requireSignature", "not signed")
	u.refused([]string{"kit", "provenance", theirs}, "has no provenance")
	key, public := u.plainKeyPair("plain")
	u.must("kit", "sign", theirs, "--key", key)
	u.must("settings", "set", "kit.trustedSigners", `[{"key": "`+public+`"}]`)
	u.must("kit", "pull", theirs, "-o", "layer.tar.gz")
	equal(t, "the layer", readFile(t, filepath.Join(u.work, "layer.tar.gz")), readFile(t, filepath.Join(u.work, "files.tgz")))

	u.refused([]string{"kit", "keygen", "-o", "team"}, "never replaced")
	u.with("COSIGN_PASSWORD=wrong").refused([]string{"kit", "sign", "team-config", "--key", "team.key"}, "COSIGN_PASSWORD")
	writeFile(t, filepath.Join(u.work, "team-config/files/home/oops"), readFile(t, filepath.Join(u.work, "team.key")))
	u.refused([]string{"kit", "push", "team-config", theirs}, "files/home/oops is a private signing key")
}

func TestPushPullAndProvenanceWithTheReferrersAPI(t *testing.T) {
	u := newAuthor(t)
	var refuseReferrers atomic.Bool
	registry := kittest.Referrers(t, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if refuseReferrers.Load() && strings.Contains(r.URL.Path, "/referrers/") {
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			next.ServeHTTP(w, r)
		})
	})
	key, public := u.plainKeyPair("team")
	_, stranger := u.plainKeyPair("stranger")
	checkout, reference := kittest.NewRepository(t), registry.Host+"/team/tools:1"
	commit := checkout.Commit(map[string]string{"tools/spec.yaml": "schemaVersion: \"2\"\nkind: mixin\nname: tools\n", "tools/files/home/run": "#!/bin/sh\n"})
	checkout.Git("remote", "add", "origin", "https://alex:hunter2@git.example.test/team/kits.git")
	folder := filepath.Join(checkout.Dir, "tools")

	u.refused([]string{"kit", "push", folder, reference, "--key", key}, "--key needs --sign")
	first := decode[kitVerdict](t, u.must("kit", "push", folder, reference, "--json")).Pinned
	u.must("kit", "init", reference, "--name", "impostor")
	u.must("kit", "sign", "./"+reference, "--key", key) // a folder of that name does not count
	u.refused([]string{"kit", "verify", reference, "--key", public}, "not signed")
	u.refused([]string{"kit", "provenance", reference, "--key", public}, "not signed")
	contains(t, u.must("kit", "provenance", reference), "NOT VERIFIED", commit)

	contains(t, u.must("kit", "push", folder, reference, "--sign", "--key", key), first)
	u.must("kit", "push", folder, reference) // newer, but unsigned
	printed := u.must("kit", "provenance", reference, "--key", public, "--json")
	found := decode[kitVerdict](t, printed)
	if c := found.Commit; !found.Verified || c.ID != commit || c.Dir != "tools" || c.Modified || c.Repository != "git+https://git.example.test/team/kits.git" || strings.Contains(printed, checkout.Dir) {
		t.Errorf("provenance: %s", printed)
	}
	u.refused([]string{"kit", "provenance", reference, "--key", stranger}, "key that is not trusted")

	u.refused([]string{"kit", "pull", reference}, "kit.allowedSources")
	u.must("settings", "set", "kit.allowedSources", `["`+registry.Host+`"]`)
	u.must("kit", "pull", first, "--offline")
	u.must("kit", "pack", folder, "-o", "dist/packed.zip")
	equal(t, "pulled and packed", readFile(t, filepath.Join(u.work, "tools.zip")), readFile(t, filepath.Join(u.work, "dist/packed.zip")))
	u.refused([]string{"kit", "sign", "tools.zip", "--key", key}, "ZIP cannot be signed")

	writeFile(t, filepath.Join(folder, "files/home/new"), "uncommitted")
	refuseReferrers.Store(true)
	u.refused([]string{"kit", "push", folder, reference, "--sign", "--key", key}, "was left as it was")
	refuseReferrers.Store(false)
	equal(t, "the tag after a failed signing", decode[kitVerdict](t, u.must("kit", "verify", reference, "--key", public, "--json")).Pinned, first)
	u.must("kit", "push", folder, reference)
	contains(t, u.must("kit", "provenance", reference), "changes that were not committed")
}

func TestVerifyRefusesWhatWasNotSigned(t *testing.T) {
	u := newAuthor(t)
	key, public := u.plainKeyPair("team")
	_, stranger := u.plainKeyPair("stranger")
	files := []string{"files/home/a", "one\n", "files/home/b", "two\n"}
	signed, other := u.mixin("signed", "", files...), u.mixin("other", "")
	u.must("kit", "sign", signed, "--key", key)
	u.must("kit", "sign", other, "--key", key)
	contains(t, u.must("kit", "verify", signed, "--key", public), "VERIFIED")
	u.refused([]string{"kit", "verify", signed, "--key", stranger}, "key that is not trusted")
	u.refused([]string{"kit", "verify", signed}, "kit.trustedSigners")
	u.refused([]string{"kit", "verify", signed, "--key", ""}, "--key is empty")

	const tampered = "changed, added, removed or made executable"
	for change, want := range map[string]string{
		"echo more >> files/home/a": tampered, "touch files/home/c": tampered, "rm files/home/b": tampered,
		"chmod +x files/home/a": tampered, "cp ../../../kits/other/kit.sig.bundle .": tampered,
		`for f in spec.yaml files/home/*; do awk '{printf "%s\r\n", $0}' $f > t; mv t $f; done`: "line endings were converted",
		"echo junk > kit.sig.bundle": "not a usable Sigstore bundle", "rm kit.sig.bundle": "not signed",
	} {
		u.script("rm -rf copy; cp -R ../../kits/signed copy; cd copy; " + change)
		done := u.run("kit", "verify", "copy", "--key", public, "--json")
		if verdict := decode[kitVerdict](t, done.stdout); done.code != 1 || verdict.Verified || !strings.Contains(verdict.Error, want) {
			t.Errorf("after %s: %s", change, done)
		}
	}

	// A sandbox may have left a link where the bundle goes.
	u.script("ln -sf spec.yaml copy/kit.sig.bundle")
	u.refused([]string{"kit", "sign", "copy", "--key", key}, "not a plain file")
	u.refused([]string{"kit", "sign", u.mixin("invalid", "nonsense: 1\n"), "--key", key}, "nonsense")
	u.refused([]string{"kit", "sign", "typo", "--key", key}, filepath.Join(u.work, "typo"))
}

func TestPackLeavesOutItsOwnZIP(t *testing.T) {
	u := newAuthor(t)
	writeFile(t, filepath.Join(u.work, "spec.yaml"), "schemaVersion: \"2\"\nkind: sandbox\nname: built\nsandbox:\n  build: {context: .}\n  entrypoint: [sh]\n")
	writeFile(t, filepath.Join(u.work, "Dockerfile"), "FROM scratch\n")
	u.must("kit", "pack", ".")
	first := readFile(t, filepath.Join(u.work, "built.zip"))
	u.must("kit", "pack", ".")
	equal(t, "the second ZIP is the first", readFile(t, filepath.Join(u.work, "built.zip")) == first, true)

	writeFile(t, filepath.Join(u.work, "spec.yaml"), "schemaVersion: \"2\"\nkind: nonsense\nname: built\n")
	u.refused([]string{"kit", "pack", "."}, "kind")
	equal(t, "the ZIP outlives a refusal", readFile(t, filepath.Join(u.work, "built.zip")) == first, true)
	contains(t, u.must("kit", "builder", "status")+u.must("kit", "builder", "rm", "--force"), "keeps no builder", "Nothing to remove")
	u.refused([]string{"kit", "builder", "history", "ls"}, "no history")
}
