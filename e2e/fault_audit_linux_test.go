package e2e

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"hash/fnv"
	"io/fs"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/volume"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/home"
	"github.com/sbx/sbx/internal/idmap"
	"github.com/sbx/sbx/internal/unixsock"
)

// everyFault is false for the sample that CI has time for.
var everyFault = os.Getenv("SBX_FAULTS") == "all"

// faultSample is how often each victim is killed in each operation otherwise.
const faultSample = 1

// faultDice gives each test numbers of its own, whichever others run.
func faultDice(t *testing.T) *rand.Rand {
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("SBX_FAULT_SEED"), "1"), 10, 64)
	check(t, err)
	t.Logf("SBX_FAULT_SEED=%d", seed)
	name := fnv.New64a()
	name.Write([]byte(t.Name()))
	return rand.New(rand.NewPCG(seed, name.Sum64()))
}

// faultScene is a home with a sandbox, "box", that has something of every kind to lose.
type faultScene struct {
	*user
	docker engine
	wire   *tripwire
	site   *site
	issuer *oauthIssuer
	homeID string
	// key is the secret that box should send.
	key string
	// secrets and sandboxIDs hold all that there have ever been.
	secrets, sandboxIDs *sync.Map
}

func newFaultScene(u *user, wire *tripwire) *faultScene {
	s := &faultScene{user: u, docker: openEngine(u.t), wire: wire, issuer: &oauthIssuer{}, secrets: &sync.Map{}, sandboxIDs: &sync.Map{}}
	s.key = s.newSecret()
	s.site = u.internet().https(s.serve, "api.acme.test", "login.acme.test", "own-rule.test")
	u.create("box", "--kit", u.mixin("acme", acmeKit+"volumes: [{path: /data}]"), "--yes", "-e", "ACME_KEY="+s.key)
	u.must("policy", "allow", "network", "--sandbox", "box", "own-rule.test")
	u.sh("box", "echo volume > /data/file; echo workspace > file")
	s.learnHomeID()
	return s
}

func (s *faultScene) learnHomeID() {
	inspected, err := s.docker.ContainerInspect(s.t.Context(), s.docker.container(s.sandboxes()[0].ID))
	check(s.t, err)
	s.homeID = inspected.Config.Labels["sbx.home"]
}

func (s *faultScene) newSecret() string {
	key := newKey()
	s.secrets.Store(key, true)
	return key
}

func (s *faultScene) serve(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != "/token" {
		s.wire.step("the sandbox asks for " + r.URL.Path)
		hello(w, r)
	} else if !s.wire.step("the issuer is asked") {
		s.issuer.serve(w, r) // the answer stays in the buffer until the handler returns
		access, refresh, _ := s.issuer.state()
		s.secrets.Store(access, true)
		s.secrets.Store(refresh, true)
		s.wire.step("the issuer has spent the token")
	}
}

func (s *faultScene) client() *api.Client {
	return api.NewClient(func(ctx context.Context) (net.Conn, error) {
		return unixsock.Dial(ctx, home.Home{Folder: s.state}.DaemonSocket())
	})
}

func (s *faultScene) has(name string) bool {
	return slices.ContainsFunc(s.sandboxes(), func(box listed) bool { return box.Name == name })
}

// sentKey returns the secret that a sandbox's requests carry.
func (s *faultScene) sentKey(sandbox string) string {
	s.t.Helper()
	equal(s.t, "the API's answer", s.sh(sandbox, "curl -sS "+s.site.url("api.acme.test")), "hello")
	return strings.TrimPrefix(s.site.lastHeader("Authorization"), "Bearer ")
}

// audit is the check after every fault: box has lost nothing, and nothing is left over.
func (s *faultScene) audit() {
	s.t.Helper()
	equal(s.t, "box's files and rule", s.sh("box", "cat /data/file file; curl -sS "+s.site.url("own-rule.test")+" "+s.site.url("api.acme.test")),
		"volume\nworkspace\nhellohello")
	equal(s.t, "box's secret", s.site.lastHeader("Authorization"), "Bearer "+s.key)
	s.auditLeftovers()
}

// auditLeftovers waits, since the daemon clears up in the background.
func (s *faultScene) auditLeftovers() {
	s.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(200 * time.Millisecond) {
		boxes, err := s.client().Sandboxes(s.t.Context())
		check(s.t, err)
		live := map[string]bool{}
		for _, box := range boxes {
			live[box.ID] = true
		}
		left := slices.Concat(s.leftInEngine(live), s.leftOnHost(live), s.leftInState())
		if len(left) == 0 {
			return
		} else if time.Now().After(deadline) {
			s.t.Fatalf("left behind:\n%s", strings.Join(left, "\n"))
		}
	}
}

func (s *faultScene) leftInEngine(live map[string]bool) (left []string) {
	ctx, ours := s.t.Context(), filters.NewArgs(filters.Arg("label", "sbx.home="+s.homeID))
	containers, err := s.docker.ContainerList(ctx, container.ListOptions{All: true, Filters: ours})
	check(s.t, err)
	served, used := map[string]bool{}, map[string]bool{}
	for _, found := range containers {
		id := found.Labels["sbx.sandbox"]
		if !live[id] || served[id] {
			left = append(left, "the container "+found.Names[0])
		}
		served[id], used[found.ImageID] = true, true
		for _, mount := range found.Mounts {
			used[mount.Name] = true
		}
	}
	for id := range live {
		if !served[id] {
			left = append(left, "a sandbox with no container: "+id)
		}
	}
	volumes, err := s.docker.VolumeList(ctx, volume.ListOptions{Filters: ours})
	check(s.t, err)
	for _, found := range volumes.Volumes {
		if !used[found.Name] {
			left = append(left, "the volume "+found.Name)
		}
	}
	images, err := s.docker.ImageList(ctx, image.ListOptions{All: true, Filters: ours})
	check(s.t, err)
	for range images { // as often as one may lie on another
		for _, found := range images {
			used[found.ParentID] = used[found.ParentID] || used[found.ID]
		}
	}
	for _, found := range images {
		if !used[found.ID] {
			left = append(left, fmt.Sprint("the image ", found.ID, found.RepoTags))
		}
	}
	return left
}

// noteSandboxes remembers whose folders to look for among the mounts of all homes.
func (s *faultScene) noteSandboxes() {
	folders, _ := os.ReadDir(filepath.Join(s.state, "sandboxes"))
	for _, folder := range folders {
		s.sandboxIDs.Store(folder.Name(), true)
	}
}

func (s *faultScene) leftOnHost(live map[string]bool) (left []string) {
	s.noteSandboxes()
	for key := range s.sandboxIDs.Range {
		id := key.(string)
		folder := home.Home{Folder: s.state}.SandboxFolder(id)
		for _, path := range []string{folder, filepath.Join(idmap.Root(), id)} {
			if !live[id] && exists(path) {
				left = append(left, path)
			}
		}
		if generations, _ := filepath.Glob(filepath.Join(folder, "[0-9]*")); len(generations) > 1 {
			left = append(left, generations...)
		}
	}
	_ = filepath.WalkDir(s.root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil: // it has just been deleted
		case path == filepath.Join(s.state, "cache"):
			return fs.SkipDir
		case strings.HasPrefix(entry.Name(), ".sbx-"), filepath.Dir(path) == filepath.Join(s.state, "tmp"):
			left = append(left, path)
		case entry.Type().IsRegular():
			content, _ := os.ReadFile(path)
			s.noSecretIn(path, string(content))
		}
		return nil
	})
	return left
}

func (s *faultScene) noSecretIn(place, text string) {
	for key := range s.secrets.Range {
		if key := key.(string); key != "" && (strings.Contains(text, key) || strings.Contains(text, base64.StdEncoding.EncodeToString([]byte(key))[:60])) {
			s.t.Fatalf("a secret is in %s", place)
		}
	}
}

func (s *faultScene) leftInState() (left []string) {
	health, err := s.client().Health(s.t.Context(), api.HealthRequest{})
	check(s.t, err)
	if len(health.Unfinished)+len(health.Leftovers)+len(health.Secrets.Errors) > 0 {
		left = append(left, fmt.Sprintf("what diagnose finds: %v %v %v", health.Unfinished, health.Leftovers, health.Secrets.Errors))
	}
	secrets, err := s.client().Secrets(s.t.Context())
	check(s.t, err)
	if values, _ := filepath.Glob(filepath.Join(s.state, "secrets", "*.age")); len(values) != len(secrets) {
		left = append(left, fmt.Sprintf("%d stored values for %d secrets", len(values), len(secrets)))
	}
	return left
}
