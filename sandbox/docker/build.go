package docker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http/httptrace"
	"slices"
	"strings"
	"time"

	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/build"
	"github.com/docker/docker/api/types/image"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/sandbox"
)

const (
	buildTimeout = 2 * time.Hour
	// cancelPatience is how long the engine has to wind up a cancelled build.
	cancelPatience = 20 * time.Second
)

// Architecture is that of the engine's machine, as GOARCH spells it.
func (b *Backend) Architecture() string { return b.architecture }

// Build runs a Dockerfile on the engine's classic builder, with no cache. The
// engine pulls a base that it lacks. Only the finished image remains, and after
// a failure nothing does. report may be nil.
func (b *Backend) Build(ctx context.Context, wanted sandbox.ImageBuild, report func(sandbox.Progress)) error {
	if err := checkReference(wanted.Reference); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, buildTimeout, fmt.Errorf("it did not finish in %v", buildTimeout))
	defer cancel()
	before, err := b.allImages(ctx)
	if err != nil {
		return err
	}
	log := &buildLog{report: report}
	err = b.runBuild(ctx, wanted, log)
	log.flush()
	leftovers := b.removeIntermediates(context.WithoutCancel(ctx), log.images, before)
	switch {
	case err == nil:
		return leftovers
	case ctx.Err() != nil:
		err = fmt.Errorf("build the image: %w", context.Cause(ctx))
	case log.step != "" && !needsBuildKit(err):
		err = log.failure(err)
	case needsBuildKit(err):
		err = hint.With(fmt.Errorf("the Dockerfile uses syntax that needs BuildKit, and sbx builds with the engine's classic builder: %w", err),
			"do without it, or build the image with `docker build` and name it in the kit's sandbox.image")
	default:
		err = b.explain("build the image", err)
	}
	return errors.Join(err, leftovers)
}

// needsBuildKit goes by words. A failed command is quoted in its error, and may hold any.
func needsBuildKit(err error) bool {
	return !mentions(err, "returned a non-zero code") && mentions(err, "requires buildkit",
		"unknown flag: mount", "unknown flag: network", "unknown flag: security", "unknown flag: link", "unknown flag: parents",
		"unknown flag: exclude", "unknown flag: checksum", "unknown flag: keep-git-dir")
}

// runBuild cancels by closing only the sending half of a connection of its own.
// The engine then stops, and still says what it made and when it has cleaned up.
func (b *Backend) runBuild(caller context.Context, wanted sandbox.ImageBuild, log *buildLog) error {
	api, err := newClient(b.options.Endpoint)
	if err != nil {
		return err
	}
	defer api.Close()
	api.NegotiateAPIVersionPing(types.Ping{APIVersion: b.client.ClientVersion()})

	ctx, abandon := context.WithCancel(context.WithoutCancel(caller))
	defer abandon()
	defer context.AfterFunc(caller, func() { time.AfterFunc(cancelPatience, abandon) })()
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) {
		if conn, ok := got.Conn.(interface{ CloseWrite() error }); ok {
			stop := context.AfterFunc(caller, func() { _ = conn.CloseWrite() })
			context.AfterFunc(ctx, func() { stop() })
		}
	}})

	args := make(map[string]*string, len(wanted.Args))
	for name, value := range wanted.Args {
		args[name] = &value
	}
	response, err := api.ImageBuild(traced, io.NopCloser(wanted.Context), build.ImageBuildOptions{
		Version: build.BuilderV1, Tags: []string{wanted.Reference},
		Dockerfile: wanted.Dockerfile, BuildArgs: args, Target: wanted.Target, Platform: wanted.Platform,
		NoCache: true, Remove: true, ForceRemove: true,
	})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	err = readEvents(response.Body, func(next event) { log.write(next.Stream) })
	_, _ = io.Copy(io.Discard, response.Body)
	return err
}

func (b *Backend) allImages(ctx context.Context) ([]image.Summary, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	images, err := b.client.ImageList(ctx, image.ListOptions{All: true})
	return images, b.explain("list images", err)
}

// removeIntermediates removes the images of a build's steps, but for those that
// the result lies on. A step can print any ID, so only one that is new and
// nameless counts.
func (b *Backend) removeIntermediates(ctx context.Context, shortIDs []string, before []image.Summary) error {
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	after, err := b.allImages(ctx)
	if err != nil {
		return err
	}
	nameless := map[string]string{}
	for _, found := range after {
		if !slices.ContainsFunc(slices.Concat(found.RepoTags, found.RepoDigests), func(name string) bool { return !strings.HasPrefix(name, "<none>") }) {
			nameless[shortID(found.ID)] = found.ID
		}
	}
	for _, found := range before {
		delete(nameless, shortID(found.ID))
	}
	var failures []error
	for _, short := range slices.Backward(shortIDs) {
		if id, found := nameless[short]; found {
			failures = append(failures, b.releaseImage(ctx, id))
		}
	}
	return errors.Join(failures...)
}

func shortID(id string) string {
	id = strings.TrimPrefix(id, "sha256:")
	return id[:min(len(id), shortIDLength)]
}
