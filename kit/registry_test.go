package kit_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sbx/sbx/internal/kittest"
	"github.com/sbx/sbx/kit"
)

const v1Spec = "schemaVersion: \"1\"\nkind: mixin\nname: old\n"

func loginWith(password string) func(context.Context, string) (string, string, bool, error) {
	return func(context.Context, string) (string, string, bool, error) {
		return kittest.Username, password, true, nil
	}
}

func push(t *testing.T, source kit.Source, reference string, remote kit.Remote) kit.Pushed {
	t.Helper()
	pushed, err := kit.Push(t.Context(), source, reference, remote)
	must(t, err)
	return pushed
}

func TestRegistries(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	for name, start := range map[string]func(testing.TB) kittest.Registry{
		"distribution": kittest.Distribution,
		"referrers":    func(t testing.TB) kittest.Registry { return kittest.ReferrersTLS(t) },
	} {
		t.Run(name, func(t *testing.T) {
			registry := start(t)
			remote := kit.Remote{CacheDir: t.TempDir(), Transport: registry.Transport, RegistryLogin: loginWith(kittest.Password)}
			offline := kit.Remote{CacheDir: remote.CacheDir, Offline: true}
			original, tag := load(t, folderOf(t, teamKits())+"/agent"), registry.Host+"/team/agent:1"
			pushed := push(t, original, tag, remote)
			for _, bundle := range []string{"first", "second"} {
				must(t, kit.Attach(t.Context(), pushed.Pinned, kit.SignatureType, kit.Attachment{MediaType: "text/plain", Content: []byte(bundle)}, remote))
			}
			provenance := kit.Attachment{MediaType: kit.ProvenanceType, Content: []byte("{ }")}
			must(t, kit.Attach(t.Context(), tag, kit.ProvenanceType, provenance, remote))
			attached, err := kit.Attached(t.Context(), tag, kit.ProvenanceType, remote)
			if diff := cmp.Diff([]kit.Attachment{provenance}, attached); err != nil || diff != "" {
				t.Error(err, diff)
			}
			wantRefusal(t, pushed.Pinned, offline, "load it once without --offline")

			pulled := loadWith(t, "oci://"+tag, remote)
			wantSameKit(t, original, pulled)
			wantTamperingSeen(t, pulled)
			origin := kit.Origin{Kind: kit.OriginOCI, Location: registry.Host + "/team/agent", Pinned: pushed.Pinned}
			for _, source := range []kit.Source{pulled, loadWith(t, pushed.Pinned, offline)} {
				if source.Origin != origin || !bytes.Equal(payloadOf(t, source), pushed.Manifest) || fmt.Sprintf("%s", source.Signatures) != "[second first]" {
					t.Errorf("origin %v, signatures %s", source.Origin, source.Signatures)
				}
			}
			if kits := compose(t, pulled).Kits; !strings.Contains(fmt.Sprint(kits), pushed.Pinned) {
				t.Errorf("the plan lacks the digest: %v", kits)
			}
			if again := push(t, pulled, tag+"b", remote); again.Pinned != pushed.Pinned {
				t.Error("the same kit has another digest")
			}
			if err := refusalOf(t, tag, offline, "may have moved", pushed.Pinned); !errors.Is(err, kit.ErrOffline) {
				t.Error("not ErrOffline")
			}
			wantRefusal(t, strings.Replace(pushed.Pinned, "/team/", "/trusted/", 1), offline, "no whole copy")
			damageCache(t, remote.CacheDir)
			wantRefusal(t, pushed.Pinned, offline, "no whole copy")
			wantSameKit(t, original, loadWith(t, pushed.Pinned, remote))
			wantSameKit(t, original, loadWith(t, pushed.Pinned, offline))

			old := load(t, folderOf(t, map[string]string{"spec.yaml": v1Spec, "files/home/run": "#!/bin/sh\n"}))
			moved := push(t, old, tag, remote)
			now, err := kit.ResolveReference(t.Context(), tag, remote)
			if err != nil || now != moved.Pinned || !bytes.Contains(moved.Manifest, []byte("kit.v1.content.zip")) {
				t.Errorf("resolved %s, %v; manifest %s", now, err, moved.Manifest)
			}
			pulledOld := loadWith(t, tag, remote)
			wantSameKit(t, old, pulledOld)
			if !bytes.Equal(payloadOf(t, pulledOld), moved.Manifest) || pulledOld.Signatures != nil {
				t.Error("the v1 kit has a wrong payload, or another kit's signatures")
			}
			if err := refusalOf(t, tag+"absent", remote, "check the name and the tag"); !errors.Is(err, kit.ErrNotFound) {
				t.Error("not ErrNotFound")
			}
		})
	}
}

func TestRegistryLogins(t *testing.T) {
	registry := kittest.Distribution(t)
	tag := registry.Host + "/k:1"
	t.Setenv("DOCKER_CONFIG", registry.DockerConfig(t))
	push(t, load(t, folderOf(t, map[string]string{"spec.yaml": mixinSpec})), tag, kit.Remote{})
	wantRefusal(t, tag, kit.Remote{RegistryLogin: loginWith("wrong")}, "refuses access")

	dir := t.TempDir()
	t.Setenv("DOCKER_CONFIG", dir)
	wantRefusal(t, tag, kit.Remote{}, "sbx secret set --registry "+registry.Host)
	write(t, dir, "config.json", `{"credsStore": "kittest"}`)
	wantRefusal(t, tag, kit.Remote{}, "credential helper failed")
	kittest.WriteFiles(t, dir, map[string]string{
		"docker-credential-kittest": fmt.Sprintf("#!/bin/sh\necho '{\"Username\": %q, \"Secret\": %q}'\n", kittest.Username, kittest.Password),
	})
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	loadWith(t, tag, kit.Remote{})
}

func TestRegistryCertificateIsChecked(t *testing.T) {
	wantRefusal(t, kittest.ReferrersTLS(t).Host+"/k:1", kit.Remote{}, "certificate")
}

func TestRemoteParentNeedsItsOwnSignature(t *testing.T) {
	host := kittest.Referrers(t).Host
	base := push(t, load(t, folderOf(t, teamKits())+"/base"), host+"/base:1", kit.Remote{})
	other := push(t, load(t, "shell"), host+"/base:2", kit.Remote{})
	push(t, load(t, folderOf(t, map[string]string{"spec.yaml": agentHeading + "name: child\nextends: " + base.Pinned})), host+"/child:1", kit.Remote{})
	child := loadWith(t, host+"/child:1", kit.Remote{})
	if got := coverage(t, child); got != "child=false base=false lint=true" || !bytes.Equal(payloadOf(t, *child.Parent), base.Manifest) {
		t.Error(got)
	}
	swapped := loadWith(t, other.Pinned, kit.Remote{})
	swapped.DeclaredAs = base.Pinned
	_, err := swapped.SignedPayload()
	wantText(t, err, "another digest")

	refused := errors.New("refused")
	_, err = kit.Load(t.Context(), host+"/child:1", kit.LoadOptions{Admit: func(origin kit.Origin) error {
		if origin.Location == host+"/base" {
			return refused
		}
		return nil
	}})
	if !errors.Is(err, refused) {
		t.Errorf("got %v", err)
	}
}

func TestPullSurvivesTrouble(t *testing.T) {
	// trouble answers the next download of a layer.
	trouble := make(chan func(w http.ResponseWriter, body []byte), 2)
	registry := kittest.Referrers(t, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method != http.MethodGet || !strings.Contains(r.URL.Path, "/blobs/") || len(trouble) == 0 {
				next.ServeHTTP(w, r)
				return
			}
			answer := httptest.NewRecorder()
			next.ServeHTTP(answer, r)
			if !bytes.HasPrefix(answer.Body.Bytes(), []byte("\x1f\x8b")) {
				next.ServeHTTP(w, r)
				return
			}
			w.Header().Set("Content-Length", fmt.Sprint(answer.Body.Len()))
			(<-trouble)(w, answer.Body.Bytes())
		})
	})
	original := load(t, folderOf(t, teamKits())+"/agent")
	pinned := push(t, original, registry.Host+"/k:1", kit.Remote{}).Pinned
	half := func(w http.ResponseWriter, body []byte) { _, _ = w.Write(body[:len(body)/2]) }

	var retries, finished, complete atomic.Int32
	trouble <- func(w http.ResponseWriter, _ []byte) { w.WriteHeader(http.StatusServiceUnavailable) }
	trouble <- half
	wantSameKit(t, original, loadWith(t, pinned, kit.Remote{Progress: func(p kit.Progress) {
		switch {
		case p.Retrying != nil:
			retries.Add(1)
		case p.Finished:
			finished.Add(1)
		case p.Total > 0 && p.Done == p.Total:
			complete.Add(1)
		}
	}}))
	if retries.Load() != 2 || finished.Load() != 1 || complete.Load() != 1 {
		t.Errorf("%d retries, %d ends, %d full counts", retries.Load(), finished.Load(), complete.Load())
	}

	remote := kit.Remote{CacheDir: t.TempDir()}
	offline := kit.Remote{CacheDir: remote.CacheDir, Offline: true}
	trouble <- func(w http.ResponseWriter, body []byte) { _, _ = w.Write(make([]byte, len(body))) }
	wantRefusal(t, pinned, remote, "other bytes")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	trouble <- func(w http.ResponseWriter, body []byte) { half(w, body); cancel() }
	if _, err := kit.Load(ctx, pinned, kit.LoadOptions{Remote: remote}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	wantRefusal(t, pinned, offline, "no whole copy")
	var pulls sync.WaitGroup
	for range 4 {
		pulls.Go(func() {
			if _, err := kit.Load(t.Context(), pinned, kit.LoadOptions{Remote: remote}); err != nil {
				t.Error(err)
			}
		})
	}
	pulls.Wait()
	wantSameKit(t, original, loadWith(t, pinned, offline))
}

func TestOnlyTheNewestSignaturesAreRead(t *testing.T) {
	pinned := push(t, load(t, "shell"), kittest.Referrers(t).Host+"/k:1", kit.Remote{}).Pinned
	for i := range kit.MaxAttachments + 1 {
		must(t, kit.Attach(t.Context(), pinned, kit.SignatureType, kit.Attachment{MediaType: "text/plain", Content: fmt.Append(nil, i)}, kit.Remote{}))
	}
	if got := loadWith(t, pinned, kit.Remote{}).Signatures; len(got) != kit.MaxAttachments || string(got[0]) != fmt.Sprint(kit.MaxAttachments) {
		t.Errorf("got %s", got)
	}
}
