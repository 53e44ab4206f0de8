package docker_test

import (
	"context"
	"errors"
	"reflect"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/image"

	"github.com/sbx/sbx/internal/enginetest"
	"github.com/sbx/sbx/sandbox"
)

func (f fixture) wantCounts(wantContainers, wantVolumes, wantSnapshots int) {
	f.t.Helper()
	containers, volumes := f.contents()
	snapshots, err := f.Client().ImageList(f.t.Context(), image.ListOptions{All: true, Filters: filters.NewArgs(filters.Arg("label", "sbx.home="+f.home))})
	check(f.t, err)
	if len(containers) != wantContainers || len(volumes) != wantVolumes || len(snapshots) != wantSnapshots {
		f.t.Errorf("%d containers, %d volumes and %d snapshots; want %d, %d and %d",
			len(containers), len(volumes), len(snapshots), wantContainers, wantVolumes, wantSnapshots)
	}
}

// extend creates the next generation from a snapshot, with one more volume.
func (f fixture) extend(previous sandbox.Instance, volume string) sandbox.Instance {
	f.t.Helper()
	check(f.t, f.Stop(f.t.Context(), previous.Key()))
	before, err := f.Image(f.t.Context(), previous.Image)
	check(f.t, err)
	snapshot, err := f.Snapshot(f.t.Context(), previous)
	check(f.t, err)
	if !reflect.DeepEqual(snapshot.ImageConfig, before.ImageConfig) {
		f.t.Errorf("the snapshot has %+v, want %+v", snapshot.ImageConfig, before.ImageConfig)
	}
	next := previous
	next.Generation, next.Image = previous.Generation+1, snapshot.ID
	next.Volumes = append([]sandbox.Volume{{Path: volume}}, previous.Volumes...)
	check(f.t, f.Create(f.t.Context(), next))
	return next
}

func TestGenerations(t *testing.T) {
	f := newFixture(t)
	first := f.instance()
	const fixed = 3 // two volumes for the guest, and the image's
	check(t, f.Create(t.Context(), first))
	ask := f.start(first)
	ask("write /first")
	ask("write /anonymous/file")

	failed := f.extend(first, "/failed")
	wantText(t, f.start(failed)("read /first"), "written")
	f.wantState(first.Key(), sandbox.StateStopped)
	f.wantState(failed.Key(), sandbox.StateRunning)
	check(t, f.Prune(t.Context(), first))
	f.wantCounts(1, fixed, 0)

	second := f.extend(first, "/kept")
	ask = f.start(second)
	ask("write /second")
	ask("write /kept/file")
	check(t, f.Prune(t.Context(), second))
	third := f.extend(second, "/other")
	for range 2 {
		check(t, f.Prune(t.Context(), third))
		f.wantCounts(1, fixed+2, 2)
	}
	ask = f.start(third)
	for _, path := range []string{"/first", "/second", "/kept/file", "/anonymous/file"} {
		wantText(t, ask("read "+path), "written")
	}

	fresh := first
	fresh.Generation = 3
	check(t, f.Create(t.Context(), fresh))
	check(t, connect(t, enginetest.Endpoint(t)).Prune(t.Context(), fresh))
	f.wantCounts(2, fixed+4, 2)
	check(t, f.Prune(t.Context(), fresh))
	f.wantCounts(1, fixed+2, 0)
	wantText(t, f.start(fresh)("read /first"), "no such file")

	f.extend(fresh, "/last")
	check(t, f.Remove(t.Context(), first.ID))
	f.wantCounts(0, 0, 0)
	base, err := f.Image(t.Context(), first.Image)
	check(t, err)
	if want := []string{"/missing", "--flag"}; !reflect.DeepEqual(base.Command, want) {
		t.Errorf("command = %q, want %q", base.Command, want)
	}
}

func TestRemoveSparesWhatUsersOwn(t *testing.T) {
	f := newFixture(t)
	name := f.removeImageAtEnd("sbx-test/" + unique())
	check(t, f.Import(t.Context(), rootFS(t), name))
	base, err := f.Image(t.Context(), name)
	check(t, err)
	f.removeImageAtEnd(base.ID)
	check(t, f.Import(t.Context(), rootFS(t), name)) // leaves the base nameless

	tagged, run := f.instanceOf(base), f.instanceOf(base)
	check(t, errors.Join(f.Create(t.Context(), tagged), f.Create(t.Context(), run)))
	backup := f.removeImageAtEnd("sbx-test/" + unique())
	check(t, f.Client().ImageTag(t.Context(), f.extend(tagged, "/data").Image, backup))
	own, err := f.Client().ContainerCreate(t.Context(), &container.Config{Image: f.extend(run, "/data").Image}, &container.HostConfig{NetworkMode: "none"}, nil, nil, "")
	check(t, err)
	check(t, errors.Join(f.Remove(t.Context(), tagged.ID), f.Remove(t.Context(), run.ID)))

	check(t, f.Client().ContainerRemove(t.Context(), own.ID, container.RemoveOptions{}))
	_, err = f.Client().ImageRemove(t.Context(), backup, image.RemoveOptions{})
	check(t, err)
	check(t, f.Remove(t.Context(), run.ID))
	f.wantCounts(0, 0, 0)
	_, err = f.Image(t.Context(), base.ID)
	check(t, err)
}

func TestPruneAfterCancellation(t *testing.T) {
	f := newFixture(t)
	first := f.instance()
	check(t, f.Create(t.Context(), first))
	second := first
	second.Generation, second.Volumes = 1, []sandbox.Volume{{Path: "/new"}}
	for delay := 2 * time.Millisecond; delay < 200*time.Millisecond; delay *= 3 {
		ctx, cancel := context.WithTimeout(t.Context(), delay)
		done := make(chan error)
		go func() { done <- f.Create(ctx, second) }()
		_, _ = f.Snapshot(ctx, first)
		<-done
		cancel()
		check(t, f.Prune(t.Context(), first))
		f.wantCounts(1, 3, 0)
	}
}
