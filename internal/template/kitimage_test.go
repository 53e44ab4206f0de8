package template

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/client"

	"github.com/sbx/sbx/internal/enginetest"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/sandbox"
	"github.com/sbx/sbx/sandbox/docker"
)

// workshop is a world that builds Dockerfiles.
type workshop struct {
	*world
	contexts [][]byte
}

func (*workshop) Architecture() string { return "arm64" }

func (w *workshop) Build(_ context.Context, build sandbox.ImageBuild, _ func(sandbox.Progress)) error {
	archive, err := io.ReadAll(build.Context)
	w.contexts = append(w.contexts, archive)
	return w.do("dockerfile", build.Reference, err)
}

func kitBuild(dockerfile string, files ...kit.File) *kit.Build {
	return &kit.Build{Kit: "sbx-test", Dockerfile: "Dockerfile", Files: append(files, kit.File{Path: "Dockerfile", Mode: 0o644, Content: []byte(dockerfile)})}
}

func TestBuildImage(t *testing.T) {
	for name, test := range map[string]struct {
		dockerfile, pull, platform string
		story, problem             string
	}{
		"once":           {dockerfile: "FROM base\nFROM base", platform: "linux/arm64/v8", story: "pull base, dockerfile"},
		"always":         {dockerfile: "FROM base\nFROM base", pull: PullAlways, story: "pull base, dockerfile, pull base, dockerfile"},
		"local template": {dockerfile: "\ufeffFROM docker/sandbox-templates:shell-docker\r\n", pull: PullNever, story: "dockerfile"},
		"never":          {dockerfile: "FROM scratch\nCOPY --from=base a b", pull: PullNever, problem: "Dockerfile: line 2: image not found"},
		"other platform": {dockerfile: "FROM base", platform: "linux/arm", problem: "the engine runs linux/arm64"},
		"heredoc":        {dockerfile: "FROM base\nRUN <<A\nA", problem: "needs BuildKit"},
	} {
		w := &workshop{world: &world{images: []string{shell().reference()}}}
		build := kitBuild(test.dockerfile)
		build.Platforms = strings.Fields(test.platform)
		for range 2 {
			built, err := BuildImage(t.Context(), Request{Backend: w, Pull: test.pull, TempFolder: t.TempDir()}, build)
			if test.problem == "" && !strings.HasPrefix(built.ID, "sbx-kit/sbx-test:") ||
				test.problem != "" && (!strings.Contains(fmt.Sprint(err), test.problem) || hint.Of(err) == "") {
				t.Errorf("%s: got %q, %v", name, built.ID, err)
			}
		}
		if w.story() != test.story {
			t.Errorf("%s: did %q, want %q", name, w.story(), test.story)
		}
		if len(w.contexts) == 2 && !bytes.Equal(w.contexts[0], w.contexts[1]) {
			t.Errorf("%s: the context changed", name)
		}
	}
}

func TestBuildImageOnAnEngine(t *testing.T) {
	endpoint := enginetest.Endpoint(t)
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	backend, err := docker.Connect(t.Context(), docker.Options{Endpoint: endpoint, HomeID: "test"})
	must(err)
	defer backend.Close()
	api, err := client.NewClientWithOpts(client.WithHost(endpoint.Host), client.WithAPIVersionNegotiation())
	must(err)
	var made []string
	t.Cleanup(func() {
		for _, id := range slices.Backward(made) {
			_, _ = api.ImageRemove(context.Background(), id, image.RemoveOptions{PruneChildren: true})
		}
		_ = api.Close()
	})

	const base = "sbx-test/kit-base"
	build := kitBuild("\ufeffARG BASE\r\nFROM --platform=$BUILDPLATFORM $BASE\r\nARG TARGETARCH\r\nCOPY --from="+base+" /file /copy\r\n"+
		"COPY [\"é b/c\", \"/\"]\r\nWORKDIR /$TARGETARCH\r\n", kit.File{Path: "é b/c", Mode: 0o755})
	build.Args = map[string]string{"BASE": base}
	request := Request{Backend: backend, Pull: PullNever, TempFolder: t.TempDir()}
	for range 2 {
		var rootFS bytes.Buffer
		writer := tar.NewWriter(&rootFS)
		must(writer.WriteHeader(&tar.Header{Name: "file"}))
		must(writer.Close())
		must(backend.Import(t.Context(), &rootFS, base))
		imported, err := backend.Image(t.Context(), base)
		must(err)
		made = append(made, imported.ID)

		first, err := BuildImage(t.Context(), request, build)
		must(err)
		again, err := BuildImage(t.Context(), request, build)
		must(err)
		if again.ID != first.ID || slices.Contains(made, first.ID) || first.WorkingDir != "/"+first.Architecture {
			t.Errorf("got %+v and then %s, after %q", first, again.ID, made)
		}
		made = append(made, first.ID)
	}
}
