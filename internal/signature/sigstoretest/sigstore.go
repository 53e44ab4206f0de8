// Package sigstoretest runs a stand-in for Sigstore on a loopback port: an OIDC
// issuer, Fulcio with a certificate transparency log, Rekor and a timestamp
// authority. Its proofs are real, so unchanged verifiers accept them.
package sigstoretest

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sigstore/sigstore-go/pkg/root"

	"github.com/sbx/sbx/internal/signature"
)

// Who signs in through the browser, and who GitHubEnv's job is.
const (
	BrowserIdentity  = "browser-user@example.test"
	WorkflowIdentity = "https://git.example.test/team/kits/.github/workflows/release.yml@refs/heads/main"
)

// Sigstore is a running stand-in. Each one has its own keys.
type Sigstore struct {
	// Service has the URLs and the trusted root's JSON. Its OIDCIssuer is the
	// issuer that certificates name.
	Service signature.Service

	issuerKey, ctKey, rekorKey *ecdsa.PrivateKey
	fulcio, timestamps         authority
	requests                   atomic.Int64

	mu      sync.Mutex
	signIns map[string]url.Values // by authorization code
	leaves  [][]byte              // Rekor's leaf hashes
}

// Start runs a stand-in until the test ends.
func Start(t testing.TB) *Sigstore {
	s := &Sigstore{issuerKey: newKey(), ctKey: newKey(), rekorKey: newKey(), signIns: map[string]url.Values{}}
	s.fulcio = newRoot("Fulcio stand-in")
	timestampRoot := newRoot("Timestamp stand-in root")
	s.timestamps = timestampRoot.issueTimestamper()

	mux := http.NewServeMux()
	for pattern, handle := range map[string]func(http.ResponseWriter, *http.Request) error{
		"GET /oidc/.well-known/openid-configuration": s.discovery,
		"GET /oidc/keys":           s.issuerKeys,
		"GET /oidc/authorize":      s.authorize,
		"POST /oidc/token":         s.exchange,
		"GET /actions/token":       s.actionsToken,
		"POST /api/v2/signingCert": s.signingCertificate,
		"POST /api/v1/log/entries": s.addEntry,
		"POST /api/v1/timestamp":   s.timestamp,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			s.requests.Add(1)
			if err := handle(w, r); err != nil {
				_ = reply(w, http.StatusBadRequest, map[string]any{"code": http.StatusBadRequest, "message": err.Error()})
			}
		})
	}
	server := httptest.NewUnstartedServer(mux)
	base := "http://" + server.Listener.Addr().String()
	since := time.Now().Add(-time.Hour)
	trusted := must(root.NewTrustedRoot(root.TrustedRootMediaType01,
		[]root.CertificateAuthority{&root.FulcioCertificateAuthority{Root: s.fulcio.certificate, URI: base, ValidityPeriodStart: since}},
		logs(s.ctKey, base, since),
		[]root.TimestampingAuthority{&root.SigstoreTimestampingAuthority{Root: timestampRoot.certificate, Leaf: s.timestamps.certificate, URI: base + "/api/v1/timestamp", ValidityPeriodStart: since}},
		logs(s.rekorKey, base, since)))
	s.Service = signature.Service{
		FulcioURL: base, RekorURL: base, TimestampURL: base + "/api/v1/timestamp",
		OIDCIssuer: base + "/oidc", OIDCClientID: clientID, TrustedRoot: must(trusted.MarshalJSON()),
	}
	server.Start()
	t.Cleanup(server.Close)
	return s
}

// Requests counts the requests to all of the services.
func (s *Sigstore) Requests() int { return int(s.requests.Load()) }

func logs(key *ecdsa.PrivateKey, base string, since time.Time) map[string]*root.TransparencyLog {
	return map[string]*root.TransparencyLog{hex.EncodeToString(keyID(key)): {
		BaseURL: base, ID: keyID(key), PublicKey: key.Public(), ValidityPeriodStart: since,
		HashFunc: crypto.SHA256, SignatureHashFunc: crypto.SHA256,
	}}
}

func reply(w http.ResponseWriter, status int, body any) error {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	return json.NewEncoder(w).Encode(body)
}

// must is for steps that no request can make fail.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newKey() *ecdsa.PrivateKey { return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }

func keyID(key *ecdsa.PrivateKey) []byte { return hash(must(x509.MarshalPKIXPublicKey(key.Public()))) }

func hash(data []byte) []byte {
	sum := sha256.Sum256(data)
	return sum[:]
}

func sign(key *ecdsa.PrivateKey, data []byte) []byte {
	return must(ecdsa.SignASN1(rand.Reader, key, hash(data)))
}
