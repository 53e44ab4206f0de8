package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/http"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/idmap"
	"github.com/sbx/sbx/internal/org"
	"github.com/sbx/sbx/internal/placement"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/upstream"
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
	ports    []sandbox.PortMapping
	settings *settings.Settings
	target   placement.Target
	backend  sandbox.Backend
	// warnings are those of the checks.
	warnings []string
	skills   sandbox.Skills
	// build is nil where an image will do.
	build        *kit.Build
	agreedBefore bool
	// key names the API key, or the session, whose limits the request has passed.
	key   string
	shell upstream.Variables
	// docker is nil for a sandbox with no engine inside.
	docker *sandbox.InnerEngine
	// origin is nil for a sandbox that starts from its image.
	origin *origin
	// workdir is as in [sandbox.Config], and moreVolumes are those that no kit asks for.
	workdir     string
	moreVolumes []sandbox.Volume
}

func (d *daemon) review(r *http.Request, request api.CreateRequest) (api.Review, error) {
	checked, err := d.check(r.Context(), callerVariables(r), request)
	return checked.review, err
}

func (d *daemon) check(ctx context.Context, shell upstream.Variables, request api.CreateRequest) (c checkedRequest, err error) {
	c.CreateRequest, c.shell = request, shell
	if err := d.limitRequest(ctx, request); err != nil {
		return c, err
	}
	if c.Kits, c.KitArgs, err = d.withMandatoryMixins(ctx, request.Kits, request.KitArgs); err != nil {
		return c, err
	}
	if err := d.takeOrigin(ctx, &c); err != nil {
		return c, err
	}
	request = c.CreateRequest
	if err := checkOptions(request); err != nil {
		return c, err
	}
	if err := d.checkMCP(c); err != nil {
		return c, err
	}
	if err := checkServices(request.Services); err != nil {
		return c, err
	}
	if _, err := d.sandboxes.find(request.Name); err == nil {
		return c, errNameInUse(request.Name)
	}
	plan, err := kit.Compose(request.Kits, kit.ComposeOptions{Args: request.KitArgs, Remembered: c.origin.remembered()})
	if err != nil {
		return c, invalid(err)
	}
	if len(request.DenyNetwork) > 0 {
		if c.denied, err = parsePatterns(request.DenyNetwork); err != nil {
			return c, err
		}
	}
	if c.ports, err = d.checkPorts(request.Publish); err != nil {
		return c, err
	}
	if c.mounts, err = sandbox.ResolveMounts(request.Workspaces, d.protectedPaths(request.Caller)); err != nil {
		return c, invalid(err)
	}
	if err := c.resolveShield(); err != nil {
		return c, err
	}
	if err := d.checkClone(ctx, &c); err != nil {
		return c, err
	}
	if err := c.checkContents(); err != nil {
		return c, err
	}
	if err := d.checkPlan(ctx, &c, plan, c.origin.sourceID()); err != nil {
		return c, err
	}
	if err := d.checkTrust(ctx, &c, request.Kits...); err != nil {
		return c, err
	}
	if err := d.checkMandatory(ctx, &c); err != nil {
		return c, err
	}
	if err := d.place(ctx, &c); err != nil {
		return c, err
	}
	if err := c.checkAbilities(); err != nil {
		return c, err
	}
	return c, checkRuntime(ctx, c)
}

// checkPlan makes the checks that a new sandbox and a changed one share.
func (d *daemon) checkPlan(ctx context.Context, c *checkedRequest, plan *kit.Plan, sandboxID string) (err error) {
	if c.env, err = splitEnv(plan, c.Env); err != nil {
		return err
	}
	if err := c.checkOriginVolumes(); err != nil {
		return err
	}
	if err := sandbox.CheckVolumes(c.volumes(plan), c.mounts); err != nil {
		return invalid(err)
	}
	stored, err := d.settings.Current()
	if err != nil {
		return err
	}
	if c.settings, err = stored.With(c.Caller.Overrides); err != nil {
		return invalid(err)
	}
	if err := d.chooseSkills(c, sandboxID == ""); err != nil {
		return err
	}
	if _, err := d.network.trusted(); err != nil {
		return err
	}
	if _, err := d.chooseUpstream(stored, c.shell); err != nil {
		return invalid(err)
	}
	c.review = api.Review{Plan: plan, Digest: plan.Digest(), PolicyChosen: d.rules.current.Load().Preset != ""}
	if c.review.Credentials, err = d.credentialStatus(plan, sandboxID, c.suppliedSecrets()); err != nil {
		return err
	}
	if c.agreedBefore, err = d.store.HasConsent(ctx, c.review.Digest); err != nil {
		return err
	}
	foreign := slices.ContainsFunc(plan.Kits, func(info kit.Info) bool { return !info.Builtin })
	unbound := slices.ContainsFunc(c.review.Credentials, func(status api.CredentialStatus) bool { return len(status.Unbound) > 0 })
	c.review.NeedsConsent = plan.Privileged || len(plan.Passthrough()) > 0 || unbound || foreign && !c.agreedBefore
	c.checkDocker()
	if c.Template == "" {
		c.build = plan.Build
	}
	if err := d.checkOrigin(ctx, c); err != nil {
		return err
	}
	return d.limitChecked(ctx, c)
}

// suppliedSecrets has a value for each service whose secret comes with the request.
func (c *checkedRequest) suppliedSecrets() map[string]string {
	supplied := maps.Clone(c.env.secrets)
	for _, request := range c.Secrets {
		supplied[request.Service] = "given"
	}
	return supplied
}

// authorise refuses what needs a consent that the request lacks, and warns of
// what the sandbox will go without. The user has seen the known warnings.
func (c *checkedRequest) authorise(known []string, report func(sandbox.Progress)) error {
	const how = "review it in a terminal, or pass --yes if you trust the kits"
	plan, consented := c.review.Plan, c.Consent != ""
	warnings := slices.Concat(c.settings.Warnings(), c.warnings, c.trustWarnings(), plan.Warnings, credentialWarnings(plan, c.review.Credentials, consented))
	switch {
	case c.key != "": // the owner's settings have decided
	case consented && c.Consent != c.review.Digest:
		return errOtherPlan()
	case !consented && c.review.Pulled != nil && !c.agreedBefore:
		return refuse(api.CodeConsent, "review it in a terminal, or pass --yes if you trust whoever made it",
			"snapshot %s came from elsewhere, so its programs and kits need your consent", c.review.Pulled.Name)
	case !consented && plan.Privileged:
		return refuse(api.CodeConsent, how+" with this machine", "a kit asks for privileged mode, which needs your consent")
	case !consented && len(plan.Passthrough()) > 0:
		return refuse(api.CodeConsent, how+" with that login", "a kit asks for the real tokens of %s to enter the sandbox, which needs your consent", strings.Join(plan.Passthrough(), ", "))
	case consented || c.agreedBefore || c.build == nil:
	case plan.Image == "":
		return refuse(api.CodeConsent, how, "kit %s builds an image, outside the network policy, which needs your consent", c.build.Kit)
	default:
		warnings = append(warnings, fmt.Sprintf("using %s, because kit %s may not build its own image without your consent: %s", plan.Image, c.build.Kit, how))
		c.build = nil
	}
	if err := c.authoriseDocker(report); err != nil {
		return err
	}
	if c.Strict {
		if err := requireCredentials(plan, c.review.Credentials, consented); err != nil {
			return err
		}
	}
	for _, rule := range plan.Allow {
		if pattern, err := policy.ParsePattern(rule.Pattern); err == nil && pattern.NamesNonPublic() {
			warnings = append(warnings, fmt.Sprintf("kit %s lets the sandbox reach %s, on this machine or its private network", rule.Kit, rule.Pattern))
		}
	}
	if c.lacksSkills() {
		warnings = append(warnings, "the sandbox goes without the shared skills, since its engine is not on a socket of this machine; a mixin can carry them, and --skills off ends this warning")
	}
	for _, warning := range warnings {
		if !slices.Contains(known, warning) {
			report(sandbox.Progress{Kind: sandbox.ProgressWarning, Text: warning})
		}
	}
	return nil
}

// requireCredentials is --strict: it refuses what would otherwise be a warning.
func requireCredentials(plan *kit.Plan, statuses []api.CredentialStatus, consented bool) error {
	for i, status := range statuses {
		switch credential := plan.Credentials[i]; {
		case !credential.Required:
		case !status.Stored:
			return refuse(api.CodeInvalid, "store it with: sbx secret set "+status.Service, "kit %s requires the credential %s, which is not stored", credential.Kit, status.Service)
		case len(status.Unbound) > 0 && !consented:
			return refuse(api.CodeConsent, "review it in a terminal, or pass --yes", "kit %s requires the credential %s, which you have not approved for %s",
				credential.Kit, status.Service, strings.Join(status.Unbound, ", "))
		}
	}
	return nil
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
	if _, err := os.Stat(org.Path()); err == nil {
		paths = append(paths, sandbox.Protected{Path: filepath.Dir(org.Path()), What: "the administrator's files", Contents: true})
	}
	for _, socket := range []string{strings.TrimPrefix(caller.Engine.Host, "unix://"), "/var/run/docker.sock"} {
		if _, err := os.Stat(socket); err == nil && filepath.IsAbs(socket) {
			paths = append(paths, sandbox.Protected{Path: socket, What: "the Docker engine's socket"})
		}
	}
	return paths
}
