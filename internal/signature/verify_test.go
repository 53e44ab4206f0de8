package signature_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sbx/sbx/internal/signature"
	"github.com/sbx/sbx/internal/signature/sigstoretest"
)

func TestKeySignature(t *testing.T) {
	key, other := newKey(), newKey()
	signer := signature.NewKeySigner(key)
	bundle := must(signer.Sign(t.Context(), payload))
	if got := get(bundle, "mediaType"); got != "application/vnd.dev.sigstore.bundle.v0.3+json" {
		t.Errorf("media type = %v", got)
	}
	identity := signature.Trusted{Identity: "*", Issuer: "https://example.test"}
	several := []signature.Trusted{identity, {Key: other.PublicPEM()}, {Key: savedOnWindows(key.PublicPEM())}}
	result := must(signature.Verify(t.Context(), savedOnWindows(bundle), payload, several, noNetwork(t)))
	if !strings.HasPrefix(result.Signer(), "key sha256:") {
		t.Errorf("signer = %q", result.Signer())
	}

	moved := must(signer.Sign(t.Context(), []byte("another kit")))
	sum := sha256.Sum256(payload)
	for name, test := range map[string]struct {
		bundle  []byte
		trusted []signature.Trusted
		want    error
	}{
		"wrong key":          {bundle, trustKey(other), signature.ErrWrongKey},
		"only identities":    {bundle, []signature.Trusted{identity}, signature.ErrWrongKey},
		"nobody trusted":     {bundle, nil, signature.ErrWrongKey},
		"moved":              {moved, trustKey(key), signature.ErrOtherContent},
		"moved, new digest":  {set(moved, "messageSignature.messageDigest.digest", sum[:]), trustKey(key), signature.ErrInvalid},
		"trusted key's hint": {set(bundle, "verificationMaterial.publicKey.hint", get(must(signature.NewKeySigner(other).Sign(t.Context(), nil)), "verificationMaterial.publicKey.hint")), trustKey(other), signature.ErrInvalid},
		"attestation":        {must(signer.SignStatement(t.Context(), statementAbout(payload))), trustKey(key), signature.ErrMalformed},
		"empty":              {nil, trustKey(key), signature.ErrMalformed},
		"no content":         {set(bundle, "messageSignature", nil), trustKey(key), signature.ErrMalformed},
		"cut short":          {bundle[:100], trustKey(key), signature.ErrMalformed},
		"too large":          {append(bytes.Repeat([]byte(" "), signature.MaxBundleSize), bundle...), trustKey(key), signature.ErrMalformed},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := signature.Verify(t.Context(), test.bundle, payload, test.trusted, noNetwork(t))
			wantError(t, err, test.want)
		})
	}
}

func TestOnlyTheSignedBytesVerify(t *testing.T) {
	key, ctx, options := newKey(), t.Context(), noNetwork(t)
	rapid.Check(t, func(t *rapid.T) {
		signed, shown := rapid.SliceOf(rapid.Byte()).Draw(t, "signed"), rapid.SliceOf(rapid.Byte()).Draw(t, "shown")
		bundle := must(signature.NewKeySigner(key).Sign(ctx, signed))
		must(signature.Verify(ctx, bundle, signed, trustKey(key), options))
		if _, err := signature.Verify(ctx, bundle, shown, trustKey(key), options); (err == nil) != bytes.Equal(signed, shown) {
			t.Fatalf("error = %v", err)
		}
	})
}

func TestStatements(t *testing.T) {
	sigstore, key, statement := sigstoretest.Start(t), newKey(), statementAbout(payload)
	options := signature.Options{Service: sigstore.Service}
	trusted := append(trust(sigstore, alice), trustKey(key)...)
	for _, signer := range []*signature.Signer{signature.NewKeySigner(key), keylessSigner(sigstore, false)} {
		bundle := must(signer.SignStatement(t.Context(), statement))
		got, _, err := signature.VerifyStatement(t.Context(), bundle, payload, trusted, options)
		if err != nil || !bytes.Equal(got, statement) || !bytes.Equal(must(signature.UnverifiedStatement(bundle, payload)), statement) {
			t.Fatalf("statement = %s, %v", got, err)
		}
		other := []byte("other")
		_, _, err = signature.VerifyStatement(t.Context(), bundle, other, trusted, options)
		wantError(t, err, signature.ErrOtherContent)
		_, _, err = signature.VerifyStatement(t.Context(), set(bundle, "dsseEnvelope.payload", statementAbout(other)), other, trusted, options)
		wantError(t, err, signature.ErrInvalid)
		_, _, err = signature.VerifyStatement(t.Context(), must(signer.Sign(t.Context(), payload)), payload, trusted, options)
		wantError(t, err, signature.ErrMalformed)
		_, err = signer.SignStatement(t.Context(), []byte("{}"))
		wantError(t, err, nil, "not an in-toto statement")
	}
}

func TestIdentityPatterns(t *testing.T) {
	sigstore := sigstoretest.Start(t)
	for _, test := range []struct {
		pattern, identity string
		want              bool
	}{
		{"*@example.test", alice, true},
		{"*@example.test", "alice@example.test.example.com", false},
		{"*@example.test", "alice@examplextest", false},
		{"lice@example.test", alice, false},
		{"https://git.example.test/team/*", sigstoretest.WorkflowIdentity, true},
		{"https://git.example.test/team/*@refs/heads/main", sigstoretest.WorkflowIdentity, true},
		{"https://git.example.test/team/*@refs/heads/main", "https://git.example.test/team/a.yml@refs/heads/x@refs/heads/main", false},
	} {
		signer := must(signature.NewKeylessSigner(sigstore.Service, signature.Keyless{Token: sigstore.Token(test.identity)}))
		_, err := signature.Verify(t.Context(), must(signer.Sign(t.Context(), payload)), payload, trust(sigstore, test.pattern), signature.Options{Service: sigstore.Service})
		if test.want && err != nil || !test.want && !errors.Is(err, signature.ErrWrongIdentity) {
			t.Errorf("%+v: %v", test, err)
		}
	}
}

func TestUnusableTrustedSigners(t *testing.T) {
	for want, trusted := range map[string]signature.Trusted{
		"identity is missing": {},
		"issuer is missing":   {Identity: alice},
		"not both":            {Key: newKey().PublicPEM(), Issuer: "x"},
		"both as text and":    {Identity: alice, IdentityRegexp: "a", Issuer: "x"},
		"missing closing )":   {Identity: alice, IssuerRegexp: "("},
		"is not a public key": {Key: pkcs8(newP256())},
		"not in PEM format":   {Key: []byte{}},
	} {
		wantError(t, trusted.Validate(), nil, want)
	}
}

func FuzzVerify(f *testing.F) {
	sigstore, key := sigstoretest.Start(f), newKey()
	for _, signer := range []*signature.Signer{signature.NewKeySigner(key), keylessSigner(sigstore, false)} {
		f.Add(must(signer.Sign(f.Context(), payload)))
		f.Add(must(signer.SignStatement(f.Context(), statementAbout(payload))))
	}
	trusted := append(trustKey(key), signature.Trusted{Identity: alice, IssuerRegexp: "."})
	options := signature.Options{Service: sigstore.Service}
	f.Fuzz(func(t *testing.T, bundle []byte) {
		for _, content := range [][]byte{payload, []byte("never signed")} {
			_, signatureErr := signature.Verify(t.Context(), bundle, content, trusted, options)
			_, _, statementErr := signature.VerifyStatement(t.Context(), bundle, content, trusted, options)
			if (signatureErr == nil || statementErr == nil) && !bytes.Equal(content, payload) {
				t.Fatal("bytes that nobody signed were accepted")
			}
		}
	})
}

// Each member is removed in turn, which is what byte-wise fuzzing seldom does.
func TestBundlesWithAMemberMissing(t *testing.T) {
	sigstore := sigstoretest.Start(t)
	signer, options := keylessSigner(sigstore, false), signature.Options{Service: sigstore.Service}
	moved := []byte("another kit")
	sum := sha256.Sum256(payload)
	for _, bundle := range [][]byte{
		set(must(signer.Sign(t.Context(), moved)), "messageSignature.messageDigest.digest", sum[:]),
		set(must(signer.SignStatement(t.Context(), statementAbout(moved))), "dsseEnvelope.payload", statementAbout(payload)),
	} {
		whole, _, _ := member(bundle, "")
		withoutEach(whole, func(name string) {
			damaged := must(json.Marshal(whole))
			for _, options.IgnoreTransparencyLog = range []bool{false, true} {
				_, signatureErr := signature.Verify(t.Context(), damaged, payload, trust(sigstore, alice), options)
				_, _, statementErr := signature.VerifyStatement(t.Context(), damaged, payload, trust(sigstore, alice), options)
				if signatureErr == nil || statementErr == nil {
					t.Errorf("a moved signature is accepted without %s", name)
				}
			}
		})
	}
}

func withoutEach(value any, check func(name string)) {
	switch value := value.(type) {
	case []any:
		for _, element := range value {
			withoutEach(element, check)
		}
	case map[string]any:
		for name, child := range value {
			value[name] = nil
			check(name)
			value[name] = child
			withoutEach(child, check)
		}
	}
}
