package signature_test

import (
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
	"time"

	"github.com/sbx/sbx/internal/signature"
	"github.com/sbx/sbx/internal/signature/sigstoretest"
)

func TestIdentitySources(t *testing.T) {
	sigstore := sigstoretest.Start(t)
	variable := env(map[string]string{"SIGSTORE_ID_TOKEN": sigstore.Token("ci@example.test")})
	for name, test := range map[string]struct {
		how  signature.Keyless
		want string
	}{
		"token":          {signature.Keyless{Token: sigstore.Token(alice), Getenv: variable}, alice},
		"token file":     {signature.Keyless{Token: writeFile(t, t.TempDir(), "a.b.c", savedOnWindows([]byte(sigstore.Token(alice)+"\n")))}, alice},
		"variable":       {signature.Keyless{Getenv: variable, Open: sigstoretest.Browse}, "ci@example.test"},
		"GitHub Actions": {signature.Keyless{Getenv: env(sigstore.GitHubEnv())}, sigstoretest.WorkflowIdentity},
		"browser":        {signature.Keyless{Getenv: env(nil), Open: sigstoretest.Browse}, sigstoretest.BrowserIdentity},
	} {
		t.Run(name, func(t *testing.T) {
			start := time.Now().Truncate(time.Second)
			bundle := must(must(signature.NewKeylessSigner(sigstore.Service, test.how)).Sign(t.Context(), payload))
			requests := sigstore.Requests()
			result := must(signature.Verify(t.Context(), bundle, payload, trust(sigstore, test.want), signature.Options{Service: sigstore.Service}))
			if result.Identity != test.want || result.Issuer != sigstore.Service.OIDCIssuer || result.Time.Before(start) || result.Time.After(time.Now()) {
				t.Errorf("result = %+v", result)
			}
			if sigstore.Requests() != requests {
				t.Error("verification used the network")
			}
		})
	}
}

// answer sends the browser back to sbx with query, as an issuer would.
func answer(signInPage string, query url.Values) error {
	asked := must(url.Parse(signInPage)).Query()
	if !query.Has("state") {
		query.Set("state", asked.Get("state"))
	}
	return sigstoretest.Browse(asked.Get("redirect_uri") + "?" + query.Encode())
}

func TestBrowserSignIn(t *testing.T) {
	sigstore := sigstoretest.Start(t)
	signer := func(open func(string) error) *signature.Signer {
		return must(signature.NewKeylessSigner(sigstore.Service, signature.Keyless{Getenv: env(nil), Open: open}))
	}
	opened := 0
	twice := signer(func(page string) error {
		opened++
		if answer(page, url.Values{"state": {"stale"}, "error": {"x"}}) == nil {
			t.Error("an answer with another state was accepted")
		}
		return sigstoretest.Browse(page)
	})
	must(twice.Sign(t.Context(), payload))
	must(twice.SignStatement(t.Context(), statementAbout(payload)))
	if opened != 1 {
		t.Errorf("signed in %d times", opened)
	}

	_, err := signer(func(page string) error { return answer(page, url.Values{"error": {"access_denied"}}) }).Sign(t.Context(), payload)
	wantError(t, err, nil, "access_denied")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err = signer(func(string) error { cancel(); return nil }).Sign(ctx, payload)
	wantError(t, err, context.Canceled)
}

func TestKeylessRefusals(t *testing.T) {
	sigstore, other := sigstoretest.Start(t), sigstoretest.Start(t)
	issuer, options := sigstore.Service.OIDCIssuer, signature.Options{Service: sigstore.Service}
	signer := keylessSigner(sigstore, false)
	bundle := must(signer.Sign(t.Context(), payload))
	verify := func(bundle []byte, trusted []signature.Trusted, options signature.Options) error {
		_, err := signature.Verify(t.Context(), bundle, payload, trusted, options)
		return err
	}
	if err := verify(bundle, []signature.Trusted{{IdentityRegexp: "^alice@", IssuerRegexp: "/oidc$"}}, options); err != nil {
		t.Error(err)
	}
	wantError(t, verify(bundle, trust(sigstore, "bob@example.test"), noNetwork(t)), signature.ErrWrongIdentity, alice, issuer)
	wantError(t, verify(bundle, trustKey(newKey()), noNetwork(t)), signature.ErrWrongIdentity, alice)
	var refusal *signature.IdentityError
	crossed := append(trust(other, alice), trust(sigstore, "bob@example.test")...)
	if err := verify(bundle, crossed, noNetwork(t)); !errors.As(err, &refusal) || !refusal.WrongIssuer || refusal.Issuer != issuer {
		t.Errorf("wrong issuer: %v", err)
	}

	trusted := trust(sigstore, alice)
	moved := must(signer.Sign(t.Context(), []byte("another kit")))
	wantError(t, verify(moved, trusted, options), signature.ErrOtherContent)
	for _, path := range []string{"verificationMaterial.tlogEntries", "messageSignature.signature"} {
		wantError(t, verify(set(bundle, path, get(moved, path)), trusted, options), signature.ErrInvalid)
	}
	for part, want := range map[string]string{"certificateAuthorities": "leaf certificate", "ctlogs": "certificate timestamp", "tlogs": "log inclusion"} {
		root := set(sigstore.Service.TrustedRoot, part, get(other.Service.TrustedRoot, part))
		wantError(t, verify(bundle, trusted, signature.Options{Service: signature.Service{TrustedRoot: root}}), signature.ErrInvalid, want)
	}
	if err := verify(bundle, trusted, signature.Options{Service: signature.Service{TrustedRoot: set(sigstore.Service.TrustedRoot, "ctlogs", nil)}}); err != nil {
		t.Errorf("a root without certificate transparency: %v", err)
	}
}

func TestWithoutTransparencyLog(t *testing.T) {
	sigstore := sigstoretest.Start(t)
	trusted := trust(sigstore, alice)
	logged, stamped := signature.Options{Service: sigstore.Service}, signature.Options{Service: sigstore.Service, IgnoreTransparencyLog: true}
	bundle := must(keylessSigner(sigstore, true).Sign(t.Context(), payload))
	if sigstore.LogSize() != 0 {
		t.Error("the signature was logged")
	}
	must(signature.Verify(t.Context(), bundle, payload, trusted, stamped))
	_, err := signature.Verify(t.Context(), bundle, payload, trusted, logged)
	wantError(t, err, signature.ErrNoLogEntry)
	const stamps = "verificationMaterial.timestampVerificationData"
	_, err = signature.Verify(t.Context(), set(bundle, stamps, get(must(keylessSigner(sigstore, true).Sign(t.Context(), payload)), stamps)), payload, trusted, stamped)
	wantError(t, err, signature.ErrInvalid)

	service := sigstore.Service
	service.TimestampURL = ""
	bundle = must(must(signature.NewKeylessSigner(service, signature.Keyless{Token: sigstore.Token(alice)})).Sign(t.Context(), payload))
	must(signature.Verify(t.Context(), bundle, payload, trusted, logged))
	_, err = signature.Verify(t.Context(), bundle, payload, trusted, stamped)
	wantError(t, err, signature.ErrNoTimestamp)
}

func TestKeylessSigningFailures(t *testing.T) {
	sigstore, other := sigstoretest.Start(t), sigstoretest.Start(t)
	emptyLog := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusCreated)
		_, _ = w.Write([]byte("{}"))
	}))
	defer emptyLog.Close()
	loopbackOnly := transportFunc(func(r *http.Request) (*http.Response, error) {
		if r.URL.Hostname() != "127.0.0.1" {
			return noNetwork(t).Service.Transport.RoundTrip(r)
		}
		return http.DefaultTransport.RoundTrip(r)
	})
	expired := "e30." + base64.RawURLEncoding.EncodeToString([]byte(`{"exp":1}`)) + ".x"
	type service = signature.Service
	type keyless = signature.Keyless
	for want, change := range map[string]func(*service, *keyless){
		"needs the network":            func(s *service, _ *keyless) { s.Offline = true },
		"no Fulcio URL":                func(s *service, _ *keyless) { s.FulcioURL = "" },
		"no Rekor URL":                 func(s *service, _ *keyless) { s.RekorURL = "" },
		"a private Fulcio needs one":   func(s *service, _ *keyless) { s.TrustedRoot = nil },
		"trusted root is not valid":    func(s *service, _ *keyless) { s.TrustedRoot = []byte("{}") },
		"must start with https://":     func(s *service, _ *keyless) { s.FulcioURL = "http://fulcio.example.test" },
		"URL of a timestamp authority": func(s *service, k *keyless) { s.TimestampURL, k.SkipTransparencyLog = "", true },
		"no OIDC issuer":               func(s *service, k *keyless) { s.OIDCIssuer, k.Token, k.Open = "", "", sigstoretest.Browse },
		"no way to open a browser":     func(_ *service, k *keyless) { k.Token = "" },
		"not a JSON web token":         func(_ *service, k *keyless) { k.Token = "missing-file" },
		"expired at 1970":              func(_ *service, k *keyless) { k.Token = expired },
		"token is not accepted":        func(_ *service, k *keyless) { k.Token = other.Token(alice) },
		"no inclusion proof":           func(s *service, _ *keyless) { s.RekorURL = emptyLog.URL },
		"failed to verify":             func(s *service, _ *keyless) { s.TrustedRoot = other.Service.TrustedRoot },
	} {
		t.Run(want, func(t *testing.T) {
			s, how := sigstore.Service, keyless{Token: sigstore.Token(alice), Getenv: env(nil)}
			s.Transport = loopbackOnly
			change(&s, &how)
			signer, err := signature.NewKeylessSigner(s, how)
			if err == nil {
				_, err = signer.Sign(t.Context(), payload)
			}
			wantError(t, err, nil, want)
		})
	}
}
