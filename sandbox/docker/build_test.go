package docker_test

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/image"

	"github.com/sbx/sbx/internal/enginetest"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/sandbox"
	"github.com/sbx/sbx/sandbox/docker"
)

// dockerfile describes a build whose first stage has the stand-in guest, and a label that traces it.
func (f fixture) dockerfile(rest string) sandbox.ImageBuild {
	path, err := standInGuest(f.t.Context(), runtime.GOARCH)
	check(f.t, err)
	guest, err := os.ReadFile(path)
	check(f.t, err)
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for name, content := range map[string][]byte{"guest": guest, "é/Recipe": []byte("FROM scratch\nLABEL build=" + f.home + "\nCOPY guest /\n" + rest)} {
		check(f.t, writer.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))}))
		_, err := writer.Write(content)
		check(f.t, err)
	}
	check(f.t, writer.Close())
	return sandbox.ImageBuild{Context: &archive, Dockerfile: "é/Recipe", Reference: f.removeImageAtEnd("sbx-test/" + unique())}
}

func (f fixture) wantNoTraceOfTheFirstStage() {
	f.t.Helper()
	traced := filters.NewArgs(filters.Arg("label", "build="+f.home))
	images, err := f.Client().ImageList(f.t.Context(), image.ListOptions{All: true, Filters: traced})
	check(f.t, err)
	containers, err := f.Client().ContainerList(f.t.Context(), container.ListOptions{All: true, Filters: traced})
	check(f.t, err)
	if len(images)+len(containers) != 0 {
		f.t.Errorf("%d images and %d containers are left", len(images), len(containers))
	}
}

func TestBuild(t *testing.T) {
	f := newFixture(t)
	build := f.dockerfile(`RUN ["/guest", "step", "pass", "hello"]
FROM scratch AS wanted
COPY --from=0 /guest /guest
ARG WHO
USER $WHO
FROM scratch
COPY missing /`)
	build.Args, build.Target = map[string]string{"WHO": "12"}, "wanted"
	var reports []sandbox.Progress
	check(t, f.Build(t.Context(), build, func(progress sandbox.Progress) { reports = append(reports, progress) }))
	built, err := f.Image(t.Context(), build.Reference)
	check(t, err)
	t.Cleanup(func() {
		_, _ = f.Client().ImageRemove(context.Background(), built.ID, image.RemoveOptions{PruneChildren: true})
	})
	if built.User != "12" || built.Architecture != f.Architecture() ||
		!slices.Contains(reports, sandbox.Progress{Kind: sandbox.ProgressOutput, Text: "hello"}) ||
		!slices.Contains(reports, sandbox.Progress{Kind: sandbox.ProgressStep, Text: "Step 3/8 : COPY guest /"}) {
		t.Errorf("built %+v with %+v", built, reports)
	}
	f.wantNoTraceOfTheFirstStage()
}

func TestFailedBuildLeavesNothing(t *testing.T) {
	f := newFixture(t)
	bystander := f.instance().Image
	for rest, wants := range map[string][]string{
		`RUN ["/guest", "step", "fail", " ---> ` + bystander[7:19] + `\nlast words\u001b"]`: {"failed at Step 4/4", "exit status 3", "\n  last words"},
		"COPY missing /":                     {"Step 4/4 : COPY missing /", "not found"},
		"FLY away":                           {"line 4", "FLY"},
		"RUN --mount=type=cache,target=/c x": {"needs BuildKit", "docker build"},
		"COPY --link guest /g":               {"needs BuildKit"},
		"COPY --chmod=700 guest /g":          {"needs BuildKit"},
	} {
		err := f.Build(t.Context(), f.dockerfile(rest), nil)
		wantText(t, fmt.Sprint(err, hint.Of(err)), wants...)
		if strings.Contains(fmt.Sprint(err), "\x1b") {
			t.Errorf("%q is not safe to print", err)
		}
		f.wantNoTraceOfTheFirstStage()
	}
	_, err := f.Image(t.Context(), bystander)
	check(t, err)
}

func TestCancelledBuildLeavesNothing(t *testing.T) {
	t.Parallel()
	for _, endpoint := range []docker.Endpoint{enginetest.Endpoint(t), {Host: enginetest.TCP(t)}} {
		f := connect(t, endpoint)
		for _, moment := range []string{"Step 3/", "waiting"} {
			ctx, cancel := context.WithCancel(t.Context())
			err := f.Build(ctx, f.dockerfile(`RUN ["/guest", "step", "hang", "waiting"]`), func(progress sandbox.Progress) {
				if strings.HasPrefix(progress.Text, moment) {
					cancel()
				}
			})
			cancel()
			if !errors.Is(err, context.Canceled) {
				t.Errorf("cancelled at %q: %v", moment, err)
			}
			f.wantNoTraceOfTheFirstStage()
		}
	}
}
