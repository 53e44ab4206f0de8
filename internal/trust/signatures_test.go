package trust

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/kittest"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/signature"
	"github.com/sbx/sbx/internal/signature/sigstoretest"
	"github.com/sbx/sbx/kit"
)

func TestEveryChangeToASignedFolderIsRefused(t *testing.T) {
	team := newAuthor(t)
	policy, other := team.required(t), team.sign(t, writeKit(t, mixinSpec("other")))
	write := func(path, content string) func(string) error {
		return func(folder string) error { return os.WriteFile(filepath.Join(folder, path), []byte(content), 0o644) }
	}
	for name, c := range map[string]struct {
		change func(folder string) error
		want   error
	}{
		"changed":    {write("files/home/note", "three\n"), signature.ErrOtherContent},
		"added":      {write("files/home/more", ""), signature.ErrOtherContent},
		"removed":    {func(folder string) error { return os.Remove(filepath.Join(folder, "files/home/note")) }, signature.ErrOtherContent},
		"executable": {func(folder string) error { return os.Chmod(filepath.Join(folder, "files/home/note"), 0o755) }, signature.ErrOtherContent},
		"moved":      {write(kit.SignatureFile, string(load(t, other).Signatures[0])), signature.ErrOtherContent},
		"junk":       {write(kit.SignatureFile, "{}"), signature.ErrMalformed},
		"stripped":   {func(folder string) error { return os.Remove(filepath.Join(folder, kit.SignatureFile)) }, ErrUnsigned},
	} {
		t.Run(name, func(t *testing.T) {
			folder := team.sign(t, writeKit(t, mixinSpec("tools")))
			check(t, policy.Check(t.Context(), load(t, folder)))
			check(t, c.change(folder))
			err := policy.Check(t.Context(), load(t, folder))
			if refused(t, err, folder, "sbx settings set kit.requireSignature false"); !errors.Is(err, c.want) {
				t.Errorf("got %v, want %v", err, c.want)
			}
		})
	}
	refused(t, newAuthor(t).required(t).Check(t.Context(), load(t, other)), "key that is not trusted", "sbx settings set kit.trustedSigners")
	refused(t, policy.Check(t.Context(), load(t, pack(t, other))), "a ZIP cannot be signed")
}

func TestConvertedCheckoutIsReportedAsThat(t *testing.T) {
	team, repository := newAuthor(t), kittest.NewRepository(t)
	repository.Commit(map[string]string{"spec.yaml": mixinSpec("tools"), "files/home/note": "one\ntwo\n", "files/home/binary": "\x00\n"})
	team.sign(t, repository.Dir)
	repository.Commit(nil)
	checkout := filepath.Join(t.TempDir(), "checkout")
	repository.Git("clone", "-c", "core.autocrlf=true", ".", checkout)

	policy := team.required(t)
	check(t, policy.Check(t.Context(), load(t, "git+file://"+checkout)))
	refused(t, policy.Check(t.Context(), load(t, checkout)), "line endings were converted", "core.autocrlf=false")

	kittest.WriteFiles(t, checkout, map[string]string{"files/home/note": "three\r\n"})
	if text := refused(t, policy.Check(t.Context(), load(t, checkout)), "a file was changed"); strings.Contains(text, "line endings") {
		t.Errorf("an edit passes for a conversion: %s", text)
	}
}

func TestEachKitOfATreeNeedsASignatureOrCover(t *testing.T) {
	team, host := newAuthor(t), kittest.Referrers(t).Host
	policy := team.required(t)
	parent, absolute := push(t, writeKit(t, agentSpec("base", "shell")), host+"/base:1"), writeKit(t, mixinSpec("absolute"))
	child := writeKit(t, agentSpec("child", parent, "./tools", absolute))
	kittest.WriteFiles(t, child, map[string]string{"tools/spec.yaml": mixinSpec("tools")})
	team.sign(t, child)

	refused(t, policy.Check(t.Context(), load(t, child)), "kit "+parent+" is refused", "not signed")
	team.attach(t, parent, team.bundle(t, load(t, parent)))
	refused(t, policy.Check(t.Context(), load(t, child)), "kit "+absolute+" is refused", "not signed")
	team.sign(t, absolute)
	check(t, policy.Check(t.Context(), load(t, child)))

	elsewhere := push(t, writeKit(t, agentSpec("other", "shell")), host+"/base:2")
	team.attach(t, elsewhere, team.bundle(t, load(t, elsewhere)))
	swapped, standIn := load(t, child), load(t, elsewhere)
	standIn.DeclaredAs, swapped.Parent = parent, &standIn
	refused(t, policy.Check(t.Context(), swapped), "is not the kit that its spec names")
	builtin := load(t, "shell")
	builtin.DeclaredAs, builtin.Origin, swapped.Parent = parent, kit.OriginOf(parent), &builtin
	refused(t, policy.Check(t.Context(), swapped), "not signed")

	kittest.WriteFiles(t, child, map[string]string{"tools/files/home/more": ""})
	refused(t, policy.Check(t.Context(), load(t, child)), "kit "+child+" is refused", "a file was changed")
}

func TestRegistryKitNeedsOneGoodSignatureOfItsOwnBytes(t *testing.T) {
	team, stranger, host := newAuthor(t), newAuthor(t), kittest.Referrers(t).Host
	policy := team.required(t)
	tools, other := push(t, writeKit(t, mixinSpec("tools")), host+"/tools:1"), push(t, writeKit(t, mixinSpec("other")), host+"/tools:2")
	team.attach(t, tools, []byte("{}"))
	team.attach(t, tools, team.bundle(t, load(t, other)))
	refused(t, policy.Check(t.Context(), load(t, tools)), "belongs to another kit")
	stranger.attach(t, tools, stranger.bundle(t, load(t, tools)))
	refused(t, policy.Check(t.Context(), load(t, tools)), "key that is not trusted")
	team.attach(t, tools, team.bundle(t, load(t, tools)))
	source := load(t, tools)
	check(t, policy.Check(t.Context(), source))

	source.Files[0].Content = []byte("not what the manifest holds")
	refused(t, policy.Check(t.Context(), source), "the files differ")
}

func TestKeylessSignerNeedsIdentityIssuerAndProofOfTime(t *testing.T) {
	const identity = "release@example.test"
	sigstore := sigstoretest.Start(t)
	issuer := sigstore.Service.OIDCIssuer
	signed := func(skipLog bool) kit.Source {
		signer, err := signature.NewKeylessSigner(sigstore.Service, signature.Keyless{Token: sigstore.Token(identity), SkipTransparencyLog: skipLog})
		check(t, err)
		return load(t, author{Signer: signer}.sign(t, writeKit(t, mixinSpec("tools"))))
	}
	trusting := func(identity, issuer string, more ...string) Policy {
		policy := author{entry: fmt.Sprintf(`[{"identity": %q, "issuer": %q}]`, identity, issuer)}.required(t, more...)
		policy.Service = func() (signature.Service, error) { return sigstore.Service, nil }
		return policy
	}
	logged, stamped := signed(false), signed(true)
	check(t, trusting("*@example.test", issuer).Check(t.Context(), logged))
	entry := asJSON(settings.Signer{Identity: identity, Issuer: issuer})
	refused(t, trusting("other@example.test", issuer).Check(t.Context(), logged), "sbx settings set kit.trustedSigners", entry)
	refused(t, trusting(identity, "https://other.example.test").Check(t.Context(), logged), entry)
	refused(t, trusting(identity, issuer).Check(t.Context(), stamped), "sbx settings set kit.ignoreTransparencyLog true")
	check(t, trusting(identity, issuer, settings.KitIgnoreTransparencyLog, "true").Check(t.Context(), stamped))
}

func TestDescribeNamesOnlyVerifiedSigners(t *testing.T) {
	team, host := newAuthor(t), kittest.Referrers(t).Host
	policy := policyWith(t, settings.KitTrustedSigners, team.entry, settings.KitAllowedSources, `["*"]`)
	edited := team.sign(t, writeKit(t, mixinSpec("edited")))
	kittest.WriteFiles(t, edited, map[string]string{"files/home/more": ""})
	fetched := push(t, writeKit(t, mixinSpec("fetched")), host+"/fetched:1")
	for reference, want := range map[string]string{
		fetched: "no",
		team.sign(t, writeKit(t, mixinSpec("signed"))):          "by .+",
		newAuthor(t).sign(t, writeKit(t, mixinSpec("foreign"))): "not by anyone in kit.trustedSigners",
		writeKit(t, mixinSpec("unsigned")):                      "",
		edited:                                                  "NOT VERIFIED: .+",
	} {
		source := load(t, reference)
		check(t, policy.Check(t.Context(), source))
		opened, err := kit.Open(source, kit.OpenOptions{})
		check(t, err)
		if got := policy.Describe(t.Context(), source)(opened.Info); !regexp.MustCompile("^" + want + "$").MatchString(got) {
			t.Errorf("%s: got %q, want %q", opened.Info.Name, got, want)
		}
	}
}
