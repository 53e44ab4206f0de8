package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/checkout"
	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/internal/stream"
	"github.com/sbx/sbx/sandbox"
)

// surveyTimeout is how long git may take to list the work in a clone.
const surveyTimeout = time.Minute

func (d *daemon) gitRoutes() routeTable {
	visits := new(visits)
	return routeTable{
		"GET /v1/sandboxes/{name}/git/unfetched":    answer(d.listUnfetched),
		"GET /v1/sandboxes/{name}/git/work":         answer(d.describeWork),
		"POST /v1/sandboxes/{name}/git/upload-pack": d.serveGit(visits, uploadPackProcess),
		"POST /v1/sandboxes/{name}/git/diff":        d.serveGit(visits, diffProcess),
		"DELETE /v1/visits/{id}":                    answer(visits.await),
	}
}

func uploadPackProcess(r *http.Request, config sandbox.Config) (sandbox.Process, error) {
	if sandbox.ClonePath(config.Instance.Mounts) == "" {
		return sandbox.Process{}, refuse(api.CodeInvalid, "only a sandbox made with --clone has one", "sandbox '%s' has no clone to fetch from", config.Instance.Name)
	}
	return sandbox.Process{Command: checkout.UploadPack(), Env: []string{"GIT_PROTOCOL=" + r.URL.Query().Get("protocol")}, Stdin: true}, nil
}

func diffProcess(r *http.Request, config sandbox.Config) (sandbox.Process, error) {
	var masked []string
	if mounts := config.Instance.Mounts; sandbox.HasWorkspace(mounts) && mounts[0].CloneAt == "" {
		for _, name := range slices.Concat(config.Shield.Hidden, config.Shield.Private, config.Shield.Omitted) {
			if relative, inside := strings.CutPrefix(name, mounts[0].Source+"/"); inside {
				masked = append(masked, relative)
			}
		}
	}
	query := r.URL.Query()
	command, err := checkout.Diff(query.Get("format"), cmp.Or(query.Get("base"), config.Git.Base), query["path"], masked)
	if err != nil {
		return sandbox.Process{}, invalid(err)
	}
	return sandbox.Process{Command: command}, nil
}

// serveGit joins the client to a process that ends when the client leaves.
func (d *daemon) serveGit(visits *visits, describe func(*http.Request, sandbox.Config) (sandbox.Process, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		e, err := d.readyToStart(r.Context(), r.PathValue("name"), func(sandbox.Progress) {})
		if err != nil {
			writeError(w, err)
			return
		}
		process, err := describe(r, e.snapshot().Config)
		if err != nil {
			writeError(w, err)
			return
		}
		defer visits.begin(r.URL.Query().Get("visit"))()
		joined := false
		err = e.box.Visit(r.Context(), process, func(inside io.ReadWriteCloser) error {
			return d.switchToStream(w, func(client io.Writer, fromClient io.Reader) {
				joined = true
				go func() {
					_, _ = io.Copy(inside, fromClient)
					_ = inside.Close()
				}()
				_, _ = io.Copy(client, inside) // the client notices an early end
			})
		})
		if err != nil && joined {
			d.log.Warn("git in a sandbox did not end well", "sandbox", e.name, "error", err)
		} else if err != nil {
			writeError(w, fmt.Errorf("sandbox %s: %w", e.name, err))
		}
	}
}

// visits maps the ID that a client chose to a channel that is closed at its visit's end.
type visits struct{ byID sync.Map }

func (v *visits) begin(id string) (end func()) {
	ended := make(chan struct{})
	v.byID.Store(id, ended)
	return func() {
		v.byID.Delete(id)
		close(ended)
	}
}

func (v *visits) await(r *http.Request) (struct{}, error) {
	if ended, found := v.byID.Load(r.PathValue("id")); found {
		select {
		case <-ended.(chan struct{}):
		case <-r.Context().Done():
		}
	}
	return struct{}{}, nil
}

func (d *daemon) listUnfetched(r *http.Request) ([]string, error) {
	e, err := d.sandboxes.find(r.PathValue("name"))
	if err != nil {
		return nil, err
	}
	return d.unfetched(r.Context(), e), nil
}

// unfetched names the work that removing the sandbox would destroy.
func (d *daemon) unfetched(ctx context.Context, e *entry) []string {
	return append(d.unfetchedCommits(ctx, e), d.unsynced(ctx, e)...)
}

// unfetchedCommits counts all the commits of a clone that was sent, whose repository it cannot ask.
func (d *daemon) unfetchedCommits(ctx context.Context, e *entry) []string {
	survey, err := d.surveyClone(ctx, e)
	if err != nil {
		return unexamined(err)
	} else if survey == "" {
		return []string{}
	}
	work, _ := checkout.ReadWork(survey) // surveyClone has read it
	lacking := work.All()
	if remote, isHere := d.remoteOf(e.snapshot().Config.Instance); isHere {
		if lacking, err = remote.Lacks(ctx, work.Commits); err != nil {
			return unexamined(err)
		}
	}
	return work.Describe(lacking)
}

func unexamined(err error) []string {
	return []string{"whatever its clone holds, which cannot be examined: " + err.Error()}
}

// surveyClone returns a well-formed output of [checkout.Survey], or "" if there is no clone.
func (d *daemon) surveyClone(ctx context.Context, e *entry) (survey string, err error) {
	if instance := e.snapshot().Config.Instance; sandbox.ClonePath(instance.Mounts) == "" || !e.isSettled() && instance.Generation == 0 {
		return "", nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, surveyTimeout, errors.New("git did not answer in time"))
	defer cancel()
	if e, err = d.readyToStart(ctx, e.id, func(sandbox.Progress) {}); err == nil {
		err = e.box.Visit(ctx, sandbox.Process{Command: checkout.Survey()}, func(conn io.ReadWriteCloser) (err error) {
			if survey, err = stream.Collect(ctx, conn); err == nil {
				_, err = checkout.ReadWork(survey)
			}
			return err
		})
	}
	if err != nil {
		return "", cmp.Or(context.Cause(ctx), err)
	}
	return survey, nil
}

// checkFetched refuses to lose work that the user has not agreed to lose.
func (d *daemon) checkFetched(r *http.Request, e *entry) error {
	if r.URL.Query().Get("unfetched") == "discard" || d.isAsJudged(r, e) {
		return nil
	}
	work := d.unfetched(r.Context(), e)
	if len(work) == 0 {
		return nil
	}
	for i, line := range work {
		work[i] = "  " + plaintext.Line(line)
	}
	keep := "keep it as that says"
	if sandbox.ClonePath(e.snapshot().Config.Instance.Mounts) != "" {
		keep = "commit it inside and run `git fetch sandbox-" + e.name + "`"
	}
	return refuse(api.CodeUnfetched, fmt.Sprintf("%s, or give it up with `sbx rm -f %s`", keep, e.name),
		"sandbox '%s' holds work that exists nowhere else:\n%s", e.name, strings.Join(work, "\n"))
}
