package template

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/sandbox"
)

const (
	claude       = "docker/sandbox-templates:claude-code"
	wholeBuild   = "mmdebstrap trixie, build shell, build claude-code"
	pullAndBuild = "pull " + claude + ", " + wholeBuild
)

// world is an image store in memory, which notes what is fetched and made.
// An image's ID is its name.
type world struct {
	sandbox.Backend
	sandbox.ImageStore
	folder    string
	pullError error
	failing   string // the action that fails

	mu      sync.Mutex
	images  []string
	actions []string
	builds  []Build
}

func (w *world) Engine() sandbox.Engine { return sandbox.Engine{ID: "engine"} }

func (w *world) Image(_ context.Context, reference string) (sandbox.Image, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.Contains(w.images, reference) {
		return sandbox.Image{}, sandbox.ErrNoImage
	}
	return sandbox.Image{ID: reference}, nil
}

func (w *world) do(action, result string, err error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if action != "" {
		if w.actions = append(w.actions, action); action == w.failing {
			err = errors.New(action + " failed")
		}
	}
	if err == nil {
		w.images = append(w.images, result)
	}
	return err
}

func (w *world) Pull(_ context.Context, reference string, _ sandbox.RegistryLogin, _ func(sandbox.Progress)) error {
	return w.do("pull "+reference, reference, w.pullError)
}

func (w *world) Import(_ context.Context, rootFS io.Reader, reference string) error {
	if data, _ := io.ReadAll(rootFS); string(data) != "archive" {
		return fmt.Errorf("imported %q", data)
	}
	return w.do("", reference, nil)
}

func (w *world) resolve(ctx context.Context, request Request) (sandbox.Image, error) {
	request.Backend, request.TempFolder = w, w.folder
	request.Provision = func(_ context.Context, build Build) error {
		w.builds = append(w.builds, build)
		name, _, _ := strings.Cut(filepath.Base(build.Reference), ":")
		return w.do("build "+name, build.Reference, nil)
	}
	return (&resolver{Request: request, bootstrap: func(_ context.Context, _ HostConfig, suite string, archive *os.File, _ func(string)) error {
		_, err := archive.WriteString("archive")
		return w.do("mmdebstrap "+suite, "", err)
	}}).resolve(ctx)
}

func (w *world) story() string { return strings.Join(w.actions, ", ") }

func TestResolve(t *testing.T) {
	local, _ := findVariant("claude-code")
	built, offline := local.reference(), sandbox.ErrNoRegistry
	for name, test := range map[string]struct {
		request              Request
		has                  []string
		pullError            error
		failing              string
		story, image, spoken string // no image means an error with a hint
	}{
		"in the engine":   {has: []string{claude, built}, image: claude},
		"pulled":          {story: "pull " + claude, image: claude},
		"offline":         {pullError: offline, story: pullAndBuild, image: built, spoken: "No image registry answered"},
		"built before":    {has: []string{built}, image: built},
		"refused":         {pullError: hint.With(sandbox.ErrNoImage, "check"), story: "pull " + claude},
		"other spelling":  {request: Request{Image: "index.docker.io/" + claude + "-minimal"}, has: []string{built}, image: built},
		"with docker":     {request: Request{Image: claude + "-docker"}, has: []string{built}, image: built, spoken: "no Docker engine inside"},
		"other registry":  {request: Request{Image: "example.test/" + claude, Pull: PullNever}, has: []string{built}},
		"pinned":          {request: Request{Image: claude + "@sha256:" + strings.Repeat("0", 64), Pull: PullNever}, has: []string{built}},
		"never":           {request: Request{Pull: PullNever}, story: wholeBuild, image: built},
		"always, offline": {request: Request{Pull: PullAlways}, has: []string{claude}, pullError: offline, story: "pull " + claude, image: claude, spoken: "could not be refreshed"},
		"only pull":       {request: Request{Source: SourcePull}, has: []string{built}, pullError: offline, story: "pull " + claude},
		"local":           {request: Request{Source: SourceLocal}, story: "pull " + debianImage + ", build shell, build claude-code", image: built},
		"local, offline":  {request: Request{Source: SourceLocal}, pullError: offline, story: "pull " + debianImage + ", " + wholeBuild, image: built},
		"local, has base": {request: Request{Source: SourceLocal, Pull: PullAlways}, has: []string{"debian:13"}, story: "build shell, build claude-code", image: built},
		"local, unknown":  {request: Request{Source: SourceLocal, Image: claude + "-other"}},
		"host's suite": {request: Request{Source: SourceLocal, NoBasePull: true, Host: HostConfig{AptSuite: "bookworm"}}, failing: "mmdebstrap trixie",
			story: "mmdebstrap trixie, mmdebstrap bookworm, build shell, build claude-code", image: built},
		"bad source": {request: Request{Source: "cloud"}},
		"bad policy": {request: Request{Pull: "often"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := &world{folder: t.TempDir(), images: test.has, pullError: test.pullError, failing: test.failing}
			if test.request.Image == "" {
				test.request.Image = claude
			}
			var spoken string
			test.request.Report = func(progress sandbox.Progress) { spoken += progress.Text + "\n" }
			image, err := w.resolve(t.Context(), test.request)
			if image.ID != test.image || (hint.Of(err) != "") != (test.image == "") {
				t.Errorf("got %q, %v; want %q", image.ID, err, test.image)
			}
			if w.story() != test.story || !strings.Contains(spoken, test.spoken) {
				t.Errorf("did %q, want %q; said:\n%s", w.story(), test.story, spoken)
			}
		})
	}
}

func TestConcurrentRequestsBuildOnce(t *testing.T) {
	w := &world{folder: t.TempDir()}
	var group sync.WaitGroup
	for _, image := range slices.Repeat([]string{claude, "docker/sandbox-templates:shell"}, 4) {
		group.Go(func() {
			if _, err := w.resolve(t.Context(), Request{Image: image, Pull: PullNever}); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	if w.story() != wholeBuild {
		t.Errorf("did %q", w.story())
	}
}

func TestBuildResumesAndUsesTheHostsMirrors(t *testing.T) {
	w := &world{folder: t.TempDir(), failing: "build claude-code"}
	request := Request{Image: claude, Pull: PullNever, Host: HostConfig{
		AptMirror: "http://apt.example.test/debian", AptSecurityMirror: "http://apt.example.test/security",
		NPMRegistry: "https://me:hunter2@npm.example.test:8443/",
	}}
	if _, err := w.resolve(t.Context(), request); err == nil {
		t.Fatal("the failure was lost")
	}
	w.failing = ""
	if _, err := w.resolve(t.Context(), request); err != nil || w.story() != wholeBuild+", build claude-code" {
		t.Fatalf("did %q, %v", w.story(), err)
	}
	base, agent := w.builds[0], w.builds[2]
	if !slices.Equal(base.Allow, []string{"apt.example.test:80"}) || !slices.Equal(agent.Allow, []string{"npm.example.test:8443"}) ||
		!slices.Equal(agent.Env, []string{"npm_config_registry=https://npm.example.test:8443/"}) || agent.Base.ID != base.Reference {
		t.Errorf("base allows %q; the agent allows %q with %q on %s", base.Allow, agent.Allow, agent.Env, agent.Base.ID)
	}
	if left, _ := filepath.Glob(filepath.Join(w.folder, "debian*")); left != nil {
		t.Errorf("%q is left", left)
	}
}

func TestCancelledCommandCleansUp(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	command := exec.CommandContext(ctx, "sh", "-c", `trap 'echo cleaned >&2; exit 1' TERM; echo ready >&2; while :; do sleep 0.05; done`)
	lines, err := runReporting(command, func(string) { cancel() })
	if err == nil || !slices.Contains(lines, "cleaned") {
		t.Errorf("got %q, %v", lines, err)
	}
}
