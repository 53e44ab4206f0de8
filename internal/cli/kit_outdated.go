package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/internal/cli/planview"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/kit"
)

func newKitOutdatedCommand(a *app) *cobra.Command {
	var format output.Format
	cmd := &cobra.Command{
		Use:   "outdated [SANDBOX]",
		Short: "Show which of a sandbox's kits have moved, and what they now ask for",
		Long: `Read the kits of one sandbox, or of all, from where they came, and compare them with
those that the sandbox has. Nothing is changed. The exit code is 1 if a kit cannot be checked.`,
		Example: "  sbx kit outdated\n  sbx kit outdated claude-shop --json",
		Args:    arguments(0, 1),
		RunE:    func(cmd *cobra.Command, args []string) error { return runKitOutdated(cmd.Context(), a, args, format) },
	}
	formatFlags(cmd, &format)
	return cmd
}

// How a sandbox's kit compares with what its reference gives now.
const (
	kitCurrent = "current"
	kitMoved   = "moved"
	// kitDropped is a parent or mixin that the kit no longer names.
	kitDropped = "dropped"
	kitUnknown = "unknown"
)

type kitVersion struct {
	Digest string `json:"digest"`
	Pinned string `json:"pinned,omitempty"`
}

type kitStatus struct {
	Name      string `json:"name"`
	Reference string `json:"reference"`
	Status    string `json:"status"`
	kitVersion
	Latest *kitVersion `json:"latest,omitempty"`
}

// freshness is one sandbox's part of the report.
type freshness struct {
	Sandbox  string       `json:"sandbox"`
	Outdated bool         `json:"outdated"`
	Kits     []kitStatus  `json:"kits"`
	Changes  []kit.Change `json:"changes"`
	Apply    string       `json:"apply,omitempty"`
	Errors   []string     `json:"errors"`
	failures []error
}

func runKitOutdated(ctx context.Context, a *app, names []string, format output.Format) error {
	if len(names) == 0 {
		boxes, err := a.daemon().Sandboxes(ctx)
		if err != nil {
			return err
		}
		for _, box := range boxes {
			names = append(names, box.Name)
		}
	}
	load, reports := loadOnce(&kitLoader{app: a}), []freshness{}
	for _, name := range names {
		box, err := a.daemon().Sandbox(ctx, name)
		if err != nil {
			return err
		}
		if reports = append(reports, checkFreshness(ctx, box, load)); ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	var err error
	if format.Structured() {
		err = format.Encode(a.stdout, reports)
	} else {
		err = a.showFreshness(reports)
	}
	if err == nil && slices.ContainsFunc(reports, func(report freshness) bool { return len(report.failures) > 0 }) {
		return exitStatus(exitFailure)
	}
	return err
}

type loadFunc func(ctx context.Context, reference string, options kit.LoadOptions) (kit.Source, error)

// loadOnce spares a server the same question, and the user the same wait, for each sandbox.
func loadOnce(loader *kitLoader) loadFunc {
	type outcome struct {
		source kit.Source
		err    error
	}
	known := map[string]outcome{}
	return func(ctx context.Context, reference string, options kit.LoadOptions) (kit.Source, error) {
		key := fmt.Sprintf("%q %q", reference, options.Remembered)
		got, found := known[key]
		if !found {
			got.source, got.err = loader.load(ctx, reference, options)
			known[key] = got
		}
		return got.source, got.err
	}
}

func checkFreshness(ctx context.Context, box api.SandboxDetail, load loadFunc) freshness {
	report := freshness{Sandbox: box.Name, Kits: []kitStatus{}, Changes: []kit.Change{}, Errors: []string{}}
	fail := func(err error) {
		report.failures, report.Errors = append(report.failures, err), append(report.Errors, err.Error())
	}
	latest, args := slices.Clone(box.Kits), box.Plan.GivenArgs()
	for i, old := range box.Kits {
		source, err := load(ctx, old.Reference, kit.LoadOptions{Remembered: args})
		if err != nil {
			fail(err)
			report.add(old, nil, kitUnknown)
			continue
		}
		latest[i], report.Outdated = source, report.Outdated || source.Digest() != old.Digest()
		report.add(old, &source, kitDropped)
	}
	if !report.Outdated {
		return report
	}
	report.Apply = plaintext.ShellWords("sbx", "recreate", box.Name)
	if plan, err := kit.Compose(latest, kit.ComposeOptions{Remembered: args}); err != nil {
		fail(fmt.Errorf("the new kits cannot be applied as they are: %w", err))
	} else {
		report.Changes = planview.RisksFirst(kit.Diff(box.Plan, plan))
	}
	return report
}

// add lists old and the kits stored in it. Absent is the status of one that latest lacks.
func (f *freshness) add(old kit.Source, latest *kit.Source, absent string) {
	status := kitStatus{Name: headingOf(old).Name, Reference: old.Reference, Status: absent, kitVersion: kitVersion{old.Digest(), old.Origin.Pinned}}
	var relatives []kit.Source
	if latest != nil {
		status.Status, status.Latest, relatives = kitCurrent, &kitVersion{latest.Digest(), latest.Origin.Pinned}, relativesOf(*latest)
		if status.Latest.Digest != status.Digest {
			status.Status = kitMoved
		}
	}
	f.Kits = append(f.Kits, status)
	for _, relative := range relativesOf(old) {
		var now *kit.Source
		if i := slices.IndexFunc(relatives, func(other kit.Source) bool { return other.DeclaredAs == relative.DeclaredAs }); i >= 0 {
			now = &relatives[i]
		}
		f.add(relative, now, absent)
	}
}

func relativesOf(source kit.Source) []kit.Source {
	if source.Parent == nil {
		return source.Mixins
	}
	return slices.Concat([]kit.Source{*source.Parent}, source.Mixins)
}

func (a *app) showFreshness(reports []freshness) error {
	if len(reports) == 0 {
		return a.result("No sandboxes")
	}
	var rows [][]string
	var details strings.Builder
	for _, report := range reports {
		for _, k := range report.Kits {
			latest := "-"
			if k.Latest != nil {
				latest = shortDigest(k.Latest.Digest)
			}
			rows = append(rows, []string{report.Sandbox, k.Name, k.Status, shortDigest(k.Digest), latest, k.Reference})
		}
		if len(report.Changes) > 0 {
			fmt.Fprintf(&details, "\nSandbox %s\n%s\nTo apply this, run: %s\nThe sandbox loses %s.\n", report.Sandbox, planview.Changes(report.Changes), report.Apply, whatRecreateLoses)
		}
	}
	if err := output.WriteTable(a.stdout, []string{"SANDBOX", "KIT", "STATUS", "HAS", "LATEST", "SOURCE"}, rows); err != nil {
		return err
	}
	_, err := fmt.Fprint(a.stdout, details.String())
	for _, report := range reports {
		for _, failure := range report.failures {
			a.printError(hint.With(fmt.Errorf("sandbox %s: %w", report.Sandbox, failure), "%s", cmp.Or(hint.Of(failure), "the sandbox works on with the kits that it has")))
		}
	}
	return err
}

func shortDigest(digest string) string {
	return fmt.Sprintf("%.12s", strings.TrimPrefix(digest, "sha256:"))
}
