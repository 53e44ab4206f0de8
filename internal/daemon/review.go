package daemon

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net/http"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/idmap"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/sandbox"
)

// checkedRequest is a creation that has passed every check that changes nothing.
type checkedRequest struct {
	api.CreateRequest
	review   api.Review
	mounts   []sandbox.Mount
	env      userEnv
	denied   []policy.Pattern
	settings *settings.Settings
	backend  sandbox.Backend
}

func (d *daemon) review(r *http.Request, request api.CreateRequest) (api.Review, error) {
	checked, err := d.check(r.Context(), request)
	return checked.review, err
}

func (d *daemon) check(ctx context.Context, request api.CreateRequest) (c checkedRequest, err error) {
	c.CreateRequest = request
	if err := checkOptions(request); err != nil {
		return c, err
	}
	if _, err := d.sandboxes.find(request.Name); err == nil {
		return c, errNameInUse(request.Name)
	}
	plan, err := kit.Compose(request.Kits, kit.ComposeOptions{})
	if err != nil {
		return c, invalid(err)
	}
	if c.env, err = splitEnv(plan, request.Env); err != nil {
		return c, err
	}
	if len(request.DenyNetwork) > 0 {
		if c.denied, err = parsePatterns(request.DenyNetwork); err != nil {
			return c, err
		}
	}
	if c.mounts, err = sandbox.ResolveMounts(request.Workspaces, d.protectedPaths(request.Caller)); err != nil {
		return c, invalid(err)
	}
	stored, err := d.settings.Current()
	if err != nil {
		return c, err
	}
	if c.settings, err = stored.With(request.Caller.Overrides); err != nil {
		return c, invalid(err)
	}
	if _, err := d.network.trusted(); err != nil {
		return c, err
	}
	if c.backend, err = d.backends.live(ctx, request.Caller.Engine); err != nil {
		return c, err
	}
	c.review, err = d.reviewPlan(ctx, plan, c.env)
	return c, err
}

func checkOptions(request api.CreateRequest) error {
	if err := sandbox.CheckName(request.Name); err != nil {
		return invalid(err)
	}
	switch {
	case len(request.Kits) == 0:
		return invalid(errors.New("the request names no kit"))
	case !slices.Contains([]string{"always", "missing", "never"}, cmp.Or(request.Pull, "missing")):
		return refuse(api.CodeInvalid, "use --pull always, missing or never", "%q is not a pull policy", request.Pull)
	case request.CPUs < 0 || math.IsNaN(request.CPUs) || request.MemoryBytes < 0:
		return refuse(api.CodeInvalid, "use 0 for the default", "CPUs and memory cannot be negative")
	}
	return nil
}

func (d *daemon) reviewPlan(ctx context.Context, plan *kit.Plan, env userEnv) (review api.Review, err error) {
	review = api.Review{Plan: plan, Digest: plan.Digest(), PolicyChosen: d.rules.current.Load().Preset != ""}
	if review.Credentials, err = d.credentialStatus(plan, "", env.secrets); err != nil {
		return review, err
	}
	agreed, err := d.store.HasConsent(ctx, review.Digest)
	foreign := slices.ContainsFunc(plan.Kits, func(info kit.Info) bool { return !info.Builtin })
	unbound := slices.ContainsFunc(review.Credentials, func(status api.CredentialStatus) bool { return len(status.Unbound) > 0 })
	review.NeedsConsent = plan.Privileged || unbound || foreign && !agreed
	return review, err
}

// protectedPaths lists what would give a sandbox the user's keys or machine.
func (d *daemon) protectedPaths(caller api.Caller) []sandbox.Protected {
	paths := []sandbox.Protected{{Path: caller.UserHome, What: "your home directory"}}
	if account, err := user.Current(); err == nil {
		paths = append(paths, sandbox.Protected{Path: account.HomeDir, What: "your home directory"})
	}
	paths = append(paths,
		sandbox.Protected{Path: d.home.Folder, What: "sbx's state", Contents: true},
		sandbox.Protected{Path: d.home.BindingsFile, What: "sbx's credential bindings"},
		sandbox.Protected{Path: idmap.Root(), What: "sbx's mounts", Contents: true},
	)
	for _, socket := range []string{strings.TrimPrefix(caller.Engine.Host, "unix://"), "/var/run/docker.sock"} {
		if _, err := os.Stat(socket); err == nil && filepath.IsAbs(socket) {
			paths = append(paths, sandbox.Protected{Path: socket, What: "the Docker engine's socket"})
		}
	}
	return paths
}
