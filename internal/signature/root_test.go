package signature_test

import (
	"crypto"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	sigstore "github.com/sigstore/sigstore/pkg/signature"
	"github.com/theupdateframework/go-tuf/v2/metadata"

	"github.com/sbx/sbx/internal/signature"
	"github.com/sbx/sbx/internal/signature/sigstoretest"
)

// tufRepository returns the files, by path, of a repository that publishes trustedRoot.
func tufRepository(t *testing.T, trustedRoot []byte) map[string][]byte {
	key, expires := newP256(), time.Now().Add(time.Hour).UTC()
	signer := must(sigstore.LoadECDSASigner(key, crypto.SHA256))
	root, targets, snapshot, timestamp := metadata.Root(expires), metadata.Targets(expires), metadata.Snapshot(expires), metadata.Timestamp(expires)
	for _, role := range []string{"root", "targets", "snapshot", "timestamp"} {
		if err := root.Signed.AddKey(must(metadata.KeyFromPublicKey(key.Public())), role); err != nil {
			t.Fatal(err)
		}
	}
	target := must(metadata.TargetFile().FromBytes("trusted_root.json", trustedRoot, "sha256"))
	targets.Signed.Targets["trusted_root.json"] = target
	files := map[string][]byte{fmt.Sprintf("/targets/%x.trusted_root.json", []byte(target.Hashes["sha256"])): trustedRoot}
	for path, role := range map[string]interface {
		Sign(sigstore.Signer) (*metadata.Signature, error)
		ToBytes(bool) ([]byte, error)
	}{"/1.root.json": root, "/1.targets.json": targets, "/1.snapshot.json": snapshot, "/timestamp.json": timestamp} {
		must(role.Sign(signer))
		files[path] = must(role.ToBytes(false))
	}
	return files
}

// The transport answers from memory, so the public repository is never reached.
func TestPublicRootIsCached(t *testing.T) {
	standIn := sigstoretest.Start(t)
	bundle := must(keylessSigner(standIn, false).Sign(t.Context(), payload))
	files := tufRepository(t, standIn.Service.TrustedRoot)
	reachable, requests := true, 0
	service := signature.Service{CacheDir: filepath.Join(t.TempDir(), "new"), Transport: transportFunc(func(r *http.Request) (*http.Response, error) {
		requests++
		if !reachable {
			return nil, errors.New("unreachable")
		}
		reply := httptest.NewRecorder()
		if files[r.URL.Path] == nil {
			reply.WriteHeader(http.StatusNotFound)
		}
		_, _ = reply.Write(files[r.URL.Path])
		return reply.Result(), nil
	})}
	step := func(name string, offline bool, want error, wantRequests bool) {
		t.Helper()
		requests, service.Offline = 0, offline
		_, err := signature.Verify(t.Context(), bundle, payload, trust(standIn, alice), signature.Options{Service: service})
		if !errors.Is(err, want) || (requests > 0) != wantRequests {
			t.Fatalf("%s: error %v after %d requests", name, err, requests)
		}
	}
	age := func(days int) {
		then := time.Now().AddDate(0, 0, -days)
		if err := os.Chtimes(filepath.Join(service.CacheDir, "trusted_root.json"), then, then); err != nil {
			t.Fatal(err)
		}
	}
	step("a repository that the built-in root did not sign", false, signature.ErrNoTrustedRoot, true)
	service = signature.WithTUFRoot(service, files["/1.root.json"])
	step("offline at first", true, signature.ErrNoTrustedRoot, false)
	step("download", false, nil, true)
	step("fresh", false, nil, false)
	reachable = false
	age(2)
	step("stale and unreachable", false, nil, true)
	age(40)
	step("too old and unreachable", false, signature.ErrNoTrustedRoot, true)
	step("too old but offline", true, nil, false)
	reachable = true
	step("renewal", false, nil, true)
	step("fresh again", false, nil, false)
	writeFile(t, service.CacheDir, "trusted_root.json", []byte("{"))
	step("damaged copy", false, nil, true)
}
