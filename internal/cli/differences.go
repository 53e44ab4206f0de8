package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/docker/go-units"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/planview"
	"github.com/sbx/sbx/internal/cli/workspace"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/org"
	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/sandbox"
)

// differences is how an order departs from an existing sandbox.
type differences struct {
	lines []string
	// flags make `sbx recreate` apply the order.
	flags []string
	// addable is a mixin that `sbx kit add` accepts, when nothing else differs.
	addable string
	// needsRemoval says that only a new sandbox can have what is ordered.
	needsRemoval bool
}

// checkDifferences fails if a sandbox is not as ordered, with the command that makes it so.
func checkDifferences(ctx context.Context, o *order, box *api.SandboxDetail, file *org.File) error {
	if len(box.Kits) == 0 {
		return errNoKits()
	}
	// An argument may choose a kit's parent, mixins or build context.
	if remembered := box.Plan.GivenArgs(); len(remembered) > 0 {
		if err := o.loadKits(ctx, remembered); err != nil {
			return err
		}
	}
	var d differences
	if err := d.compareKits(o, box, file); err != nil {
		return err
	}
	d.compareLimits(o, box)
	if err := d.comparePersonal(o, box); err != nil {
		return err
	}
	d.compareClone(o, box)
	d.compareCopy(o, box)
	d.compareWorkspaces(o, box)
	d.compareMounts(o, box)
	d.compareServices(o, box)
	d.compareLasting(o, box)
	if err := d.compareShield(o, box); err != nil {
		return err
	}
	if len(d.lines) == 0 {
		return nil
	}
	for i, line := range d.lines {
		d.lines[i] = "  " + plaintext.Line(line)
	}
	return hint.With(fmt.Errorf("sandbox '%s' exists, and differs from what this command asks for:\n%s", box.Name, strings.Join(d.lines, "\n")),
		"%s\nOr make a second sandbox with another --name, or use this one as it is: sbx run --name %s", d.advice(o, box.Name), box.Name)
}

func errNoKits() error {
	return hint.With(errors.New("the daemon does not say which kits the sandbox has"), "run: sbx daemon restart")
}

func (d *differences) advice(o *order, name string) string {
	afresh := fmt.Sprintf("run `sbx rm %s` and then this command again; the sandbox loses %s.", name, whatRmLoses)
	if d.needsRemoval {
		return "to apply this, " + afresh
	}
	keeps, command := "its volumes, agent history, rules and secrets", slices.Concat([]string{"sbx", "recreate", name}, d.flags)
	if d.addable != "" {
		keeps, command = "all that the sandbox holds", []string{"sbx", "kit", "add", name, d.addable}
	}
	return fmt.Sprintf("to apply this and keep %s, run:\n  %s\nTo start afresh, %s", keeps, plaintext.ShellWords(append(command, o.kitArgs.Words()...)...), afresh)
}

// compareKits finds nothing if the sandbox has every kit and value that the order
// gives, in that order. A built-in agent changes with sbx itself, so it is not compared.
func (d *differences) compareKits(o *order, box *api.SandboxDetail, file *org.File) (err error) {
	wanted := slices.Clone(box.Kits)
	newAgent := o.agentKit != nil && !isBuiltin(*o.agentKit) && o.agentKit.Digest() != wanted[0].Digest()
	if newAgent {
		wanted[0] = *o.agentKit
		d.flags = []string{"--kit", o.agentKit.Reference}
	}
	newMixins := !hasInOrder(wanted[1:], o.mixins)
	if newMixins {
		wanted = append(wanted[:1], o.mixins...)
	}
	before, options := box.Plan, kit.ComposeOptions{Args: o.request.KitArgs, Remembered: box.Plan.GivenArgs()}
	switch {
	case newAgent || newMixins:
		for _, mixin := range wanted[1:] {
			d.flags = append(d.flags, "--kit", mixin.Reference)
		}
		wanted = keepMandatory(file, wanted, box.Kits)
	case len(options.Args) == 0:
		return nil
	default: // this build's parents stand on both sides, so only the values count
		if before, err = kit.Compose(wanted, kit.ComposeOptions{Remembered: options.Remembered}); err != nil {
			return err
		}
	}
	var after *kit.Plan
	if newMixins && !newAgent {
		after = withLastAdded(o.mixins, box, options)
	}
	if after != nil {
		d.addable = o.mixins[len(o.mixins)-1].Reference
	} else if after, err = kit.Compose(wanted, options); err != nil {
		return err
	}
	for _, change := range kit.Diff(before, after) {
		d.lines = append(d.lines, planview.Change(change))
	}
	return nil
}

// withLastAdded returns the plan that `sbx kit add` would give with the last
// mixin, or nil if that would not fulfil the order.
func withLastAdded(mixins []kit.Source, box *api.SandboxDetail, options kit.ComposeOptions) *kit.Plan {
	last := len(mixins) - 1
	if !hasInOrder(box.Kits[1:], mixins[:last]) {
		return nil
	}
	added, err := kit.Add(box.Kits, box.Plan, mixins[last], options.Args)
	if err != nil {
		return nil
	}
	// There the values reach the new kit alone, and in the order they reach all.
	whole, err := kit.Compose(slices.Concat(box.Kits, mixins[last:]), options)
	if err != nil || !slices.EqualFunc(added.Kits, whole.Kits, func(a, b kit.Info) bool { return maps.Equal(a.Args, b.Args) }) {
		return nil
	}
	return added
}

func hasInOrder(have, want []kit.Source) bool {
	for _, source := range have {
		if len(want) > 0 && source.Digest() == want[0].Digest() {
			want = want[1:]
		}
	}
	return len(want) == 0
}

func (d *differences) compareLimits(o *order, box *api.SandboxDetail) {
	differs := func(flag, typed string, want, have any, wasGiven bool) {
		if !wasGiven {
			have = "not given"
		}
		d.lines = append(d.lines, fmt.Sprintf("~ %s: %v (was %v)", flag, want, have))
		d.flags, d.addable = append(d.flags, flag, typed), ""
	}
	if o.template != "" && o.template != box.Template {
		differs("--template", o.template, o.template, box.Template, box.Template != "")
	}
	if o.backend != "" && o.backend != box.Backend {
		differs("--backend", o.backend, o.backend, box.Backend, true)
		d.needsRemoval = true
	}
	if o.runtime != "" && o.runtime != box.Runtime {
		differs("--runtime", o.runtime, o.runtime, box.Runtime, box.Runtime != "")
		d.needsRemoval = true
	}
	if o.gpu && !box.GPU {
		d.lines, d.needsRemoval = append(d.lines, "+ --gpu"), true
	}
	if o.cpusGiven && o.cpus != box.CPUs {
		differs("--cpus", fmt.Sprint(o.cpus), o.cpus, box.CPUs, box.CPUs != 0)
		d.needsRemoval = d.needsRemoval || o.cpus == 0 // recreating can change a limit, but not lift it
	}
	if want := o.request.MemoryBytes; want != 0 && want != box.MemoryBytes {
		differs("--memory", o.memory, units.BytesSize(float64(want)), units.BytesSize(float64(box.MemoryBytes)), box.MemoryBytes != 0)
	}
}

func (d *differences) compareWorkspaces(o *order, box *api.SandboxDetail) {
	for _, want := range o.request.Workspaces {
		if len(o.paths) == 0 || slices.ContainsFunc(box.Mounts, func(have sandbox.Mount) bool { return workspace.Same(have, want) }) {
			continue
		}
		line := "+ workspace: " + workspace.Format(want)
		if i := slices.IndexFunc(box.Mounts, func(have sandbox.Mount) bool { return have.Source == want.Source }); i >= 0 {
			line = fmt.Sprintf("~ workspace: %s (was %s)", workspace.Format(want), workspace.Format(box.Mounts[i]))
		}
		d.lines, d.needsRemoval = append(d.lines, line), true
	}
}
