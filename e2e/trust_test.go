package e2e

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/enginetest"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/home"
	"github.com/sbx/sbx/internal/kittest"
	"github.com/sbx/sbx/internal/signature"
	"github.com/sbx/sbx/internal/signature/sigstoretest"
	"github.com/sbx/sbx/internal/unixsock"
	"github.com/sbx/sbx/kit"
)

// publisher puts kits in a registry, as someone on another machine would.
type publisher struct {
	t             *testing.T
	host, keyFile string
	signer        *signature.Signer
	requests      atomic.Int64
	down          atomic.Bool
}

func newPublisher(t *testing.T) *publisher {
	t.Helper()
	p := &publisher{t: t, keyFile: filepath.Join(t.TempDir(), "team.pub")}
	p.host = kittest.Referrers(t, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if p.requests.Add(1); p.down.Load() {
				http.Error(w, "closed", http.StatusForbidden)
				return
			}
			next.ServeHTTP(w, r)
		})
	}).Host
	key := sigstoretest.NewKey(t)
	writeFile(t, p.keyFile, string(key.PublicPEM()))
	p.signer = signature.NewKeySigner(key)
	return p
}

func (p *publisher) load(reference string) kit.Source {
	p.t.Helper()
	source, err := kit.Load(p.t.Context(), reference, kit.LoadOptions{})
	check(p.t, err)
	return source
}

// push returns the reference by tag and by digest.
func (p *publisher) push(folder, name string) (tagged, pinned string) {
	p.t.Helper()
	pushed, err := kit.Push(p.t.Context(), p.load(folder), p.host+"/"+name, kit.Remote{})
	check(p.t, err)
	return p.host + "/" + name, pushed.Pinned
}

func (p *publisher) sign(reference string) {
	p.t.Helper()
	payload, err := p.load(reference).SignedPayload()
	check(p.t, err)
	bundle, err := p.signer.Sign(p.t.Context(), payload)
	check(p.t, err)
	if !kit.IsRemote(reference) {
		writeFile(p.t, filepath.Join(reference, kit.SignatureFile), string(bundle))
		return
	}
	attachment := kit.Attachment{MediaType: "application/vnd.dev.sigstore.bundle.v0.3+json", Content: bundle}
	check(p.t, kit.Attach(p.t.Context(), reference, kit.SignatureType, attachment, kit.Remote{}))
}

// followAdvice runs the first command that a refusal offers, as pasted into a shell.
func (u *user) followAdvice(refusal result) {
	u.t.Helper()
	_, advice, found := strings.Cut(refusal.stderr, "run: sbx ")
	if refusal.code != 1 || !found {
		u.t.Fatalf("no advice: %s", refusal)
	}
	advice, _, _ = strings.Cut(advice, "\n")
	shell := *u
	shell.binary = "/bin/sh"
	shell.must("-c", `"$0" `+advice, u.binary)
}

type outdatedReport struct {
	Outdated bool
	Kits     []struct{ Name, Status, Digest, Pinned string }
	Changes  []kit.Change
}

func (r outdatedReport) statuses() (all string) {
	for _, k := range r.Kits {
		all += k.Name + ":" + k.Status + " "
	}
	return all
}

func TestRemoteKitsFromFirstFetchToUpdate(t *testing.T) {
	u, team, repository := newUser(t), newPublisher(t), kittest.NewRepository(t)
	server := repository.ServeHTTPS()
	u = u.with(server.Env...)
	u.must("settings", "set", "network.extraCAs", fmt.Sprintf("[%q]", server.CAFile))
	variable := func(name, value string) string {
		return fmt.Sprintf("environment: {variables: {%s: %s}}\n", name, value)
	}
	commit := repository.Commit(map[string]string{"tools/spec.yaml": "schemaVersion: \"2\"\nkind: mixin\nname: tools\n" + variable("FROM_GIT", "one")})
	inGit := server.Reference + "#ref=main&dir=tools"
	base, _ := team.push(u.kit("base", "schemaVersion: \"2\"\nkind: sandbox\nname: base\nextends: shell\n", "files/home/run", "#!/bin/sh\necho base\n"), "team/base:1")
	agent := team.host + "/team/agent:1"
	folder := u.kit("agent", fmt.Sprintf("schemaVersion: \"2\"\nkind: sandbox\nname: agent\nextends: %s\nmixins: [%q]\n", base, inGit))
	u.with(`DOCKER_SANDBOXES_KIT_ALLOWED_SOURCES=["*"]`).must("kit", "push", folder, agent)
	extra, pinnedExtra := team.push(u.mixin("extra", variable("FROM_OCI", "one")), "team/extra:1")
	zip, err := os.Create(filepath.Join(u.work, "zipped.zip"))
	check(t, err)
	check(t, kit.Pack(team.load(u.mixin("zipped", variable("FROM_ZIP", "one"))), zip))
	check(t, zip.Close())

	create := []string{"create", agent, ".", "--name", "box", "--kit", "./zipped.zip", "--yes"}
	before := team.requests.Load()
	u.refused(create, "kit.allowedSources", team.host+"/team/agent")
	equal(t, "requests to a source that is not allowed", team.requests.Load(), before)
	u.must("settings", "set", "kit.allowedSources", fmt.Sprintf("[%q]", team.host+"/team/"))
	refusal := u.run(create...)
	contains(t, refusal.stderr, "mixins[0]", "kit.allowedSources")
	u.followAdvice(refusal)
	created := u.run(create...)
	if created.code != 0 {
		t.Fatal(created)
	}
	contains(t, created.stderr, "Fetching "+agent, team.host+"/team/agent@sha256:", commit)
	u.must("kit", "add", "box", extra, "--yes")
	const probe = "~/run; echo $FROM_GIT $FROM_ZIP $FROM_OCI"
	equal(t, "the kits' effect", u.sh("box", probe), "base\none one one")

	for reference, kind := range map[string]string{inGit: "git", extra: "oci", "./zipped.zip": "zip"} {
		equal(t, "kind", decode[struct{ Kind string }](t, u.must("kit", "validate", reference, "--json")).Kind, kind)
	}
	report := decode[[]outdatedReport](t, u.must("kit", "outdated", "--json"))[0]
	equal(t, "before any change", report.statuses(), "agent:current base:current tools:current zipped:current extra:current ")
	equal(t, "recorded manifest", report.Kits[4].Pinned, pinnedExtra)
	equal(t, "recorded digest", report.Kits[4].Digest, team.load(extra).Digest())
	contains(t, report.Kits[2].Pinned, commit)

	team.push(u.mixin("extra", variable("FROM_OCI", "two")+"permissions: {network: {allow: [new.test]}}\n"), "team/extra:1")
	repository.Commit(map[string]string{"tools/spec.yaml": "schemaVersion: \"2\"\nkind: mixin\nname: tools\n" + variable("FROM_GIT", "two")})
	report = decode[[]outdatedReport](t, u.must("kit", "outdated", "box", "--json"))[0]
	equal(t, "after two have moved", report.statuses(), "agent:moved base:current tools:moved zipped:current extra:moved ")
	contains(t, u.must("kit", "outdated"), "new.test", "FROM_GIT", "sbx recreate box")
	contains(t, u.must("kit", "diff", pinnedExtra, extra), "new.test")

	team.down.Store(true)
	u.refused([]string{"kit", "outdated"}, "sandbox box", agent)
	u.refused(create, "starts without fetching: sbx run --name box")
	u.refused([]string{"recreate", "box", "--yes"}, "add --offline")
	before = team.requests.Load()
	contains(t, u.must("kit", "inspect", pinnedExtra, "--offline"), "FROM_OCI: one")
	contains(t, u.must("kit", "inspect", server.Reference+"#ref="+commit+"&dir=tools", "--offline"), "FROM_GIT: one")
	u.refused([]string{"kit", "inspect", extra, "--offline"}, team.host+"/team/extra@sha256:")
	contains(t, u.run("recreate", "box", "--offline", "--dry-run").stderr, "own copy of kit agent", "own copy of kit extra")
	equal(t, "requests while offline", team.requests.Load(), before)

	team.down.Store(false)
	u.must("recreate", "box", "--yes")
	equal(t, "the new kits' effect", u.sh("box", probe), "base\ntwo one two")
	equal(t, "outdated after recreating", decode[[]outdatedReport](t, u.must("kit", "outdated", "--json"))[0].Outdated, false)
}

func TestRequiredSignatureHoldsForEveryLoad(t *testing.T) {
	u, team := newUser(t), newPublisher(t)
	signed, pinned := team.push(u.mixin("signed", "", "files/home/note", "signed"), "signed:1")
	team.sign(pinned)
	_, unsigned := team.push(u.mixin("unsigned", ""), "unsigned:1")
	child := u.kit("child", fmt.Sprintf("schemaVersion: \"2\"\nkind: sandbox\nname: child\nextends: shell\nmixins: [%q]\n", unsigned))
	team.sign(child)
	u.must("settings", "set", "kit.allowedSources", fmt.Sprintf("[%q]", team.host))
	u.must("kit", "inspect", unsigned)

	u.must("settings", "set", "kit.requireSignature", "true")
	u.refused([]string{"kit", "inspect", signed}, "key that is not trusted", "sbx settings set kit.trustedSigners")
	u.must("settings", "set", "kit.trustedSigners", fmt.Sprintf(`[{"key": %q}]`, team.keyFile))
	created := u.run("create", "shell", ".", "--name", "box", "--kit", signed, "--yes")
	contains(t, created.stderr, "Signed", "by ")
	contains(t, u.must("create", "shell", "--kit", signed, "--dry-run"), "signed: by ")
	equal(t, "the signed kit's file", u.sh("box", "cat ~/note"), "signed")
	u.must("kit", "validate", pinned, "--offline")

	for _, args := range [][]string{
		{"run", "shell", "--name", "other", "--kit", unsigned},
		{"create", child, "--dry-run"},
		{"kit", "add", "box", unsigned, "--yes"},
		{"recreate", "box", "--kit", unsigned, "--yes"},
		{"kit", "validate", unsigned, "--offline"},
		{"kit", "inspect", child},
		{"kit", "diff", signed, unsigned},
	} {
		u.refused(args, "kit "+unsigned+" is refused", "sbx settings set kit.requireSignature false")
	}
	u.with("DOCKER_SANDBOXES_KIT_REQUIRE_SIGNATURE=false").must("create", child, "--dry-run")
	u.with("DOCKER_SANDBOXES_KIT_ALLOW_LOCAL=false").refused([]string{"kit", "inspect", child}, "export DOCKER_SANDBOXES_KIT_ALLOW_LOCAL=true")

	// Another client of the daemon has none of the CLI's checks.
	client := api.NewClient(func(ctx context.Context) (net.Conn, error) {
		return unixsock.Dial(ctx, home.Home{Folder: u.state}.DaemonSocket())
	})
	shell, good, edited, bare := team.load("shell"), team.load(signed), team.load(signed), team.load(unsigned)
	edited.Files[0].Content = []byte("edited")
	create := api.CreateRequest{Name: "other", Kits: []kit.Source{shell, good}, Caller: api.Caller{Engine: enginetest.Endpoint(t)}}
	_, err := client.Review(t.Context(), create)
	check(t, err)
	create.Kits[1] = edited
	_, made := client.Create(t.Context(), create, nil)
	_, added := client.ReviewChange(t.Context(), "box", api.ChangeRequest{Add: &bare})
	_, recreated := client.ReviewChange(t.Context(), "box", api.ChangeRequest{Kits: []kit.Source{team.load(child)}})
	for _, err := range []error{made, added, recreated} {
		contains(t, fmt.Sprint(err, hint.Of(err)), "is refused by the setting kit.requireSignature", "sbx settings set kit.requireSignature false")
	}

	// The daemon verifies a keyless signature against a private Sigstore's root.
	sigstore, keyless := sigstoretest.Start(t), u.mixin("keyless", "")
	team.signer, err = signature.NewKeylessSigner(sigstore.Service, signature.Keyless{Token: sigstore.Token("release@example.test")})
	check(t, err)
	team.sign(keyless)
	writeFile(t, filepath.Join(u.work, "root.json"), string(sigstore.Service.TrustedRoot))
	u.must("settings", "set", "sigstore.trustedRoot", "root.json")
	u.followAdvice(u.run("kit", "add", "box", keyless, "--dry-run"))
	u.must("kit", "add", "box", keyless, "--dry-run")

	u.must("settings", "set", "kit.trustedSigners", "[]")
	u.refused([]string{"recreate", "box", "--offline", "--yes"}, "key that is not trusted")
	u.must("settings", "set", "kit.allowedSources", "[]")
	u.refused([]string{"kit", "inspect", pinned, "--offline"}, "kit.allowedSources")
	u.must("create", "shell", "--dry-run")
	equal(t, "a sandbox made before", u.sh("box", "cat ~/note"), "signed")
}
