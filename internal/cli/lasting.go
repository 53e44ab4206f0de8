package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/pflag"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/memory"
	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/internal/stream"
	"github.com/sbx/sbx/sandbox"
)

// rememberTimeout bounds the turn in which an agent writes its notes.
const rememberTimeout = 5 * time.Minute

// lastingOptions are the flags of run and create for unattended work.
type lastingOptions struct {
	from, onTimeout, quota string
	ttl                    time.Duration
	stores                 []string
	remember               bool
}

func (o *lastingOptions) bind(flags *pflag.FlagSet) {
	flags.StringVar(&o.from, "from", "", "start from this `SNAPSHOT`, which names the agent")
	flags.Func("ttl", "end the sandbox after this `DURATION`, such as 10m", func(text string) (err error) {
		o.ttl, err = parseTTL(text)
		return err
	})
	bindOnTimeout(flags, &o.onTimeout)
	flags.StringVar(&o.quota, "quota", "", "refuse uploads past this `SIZE` in a workspace that sbx owns")
	flags.StringArrayVar(&o.stores, "memory-store", nil, "give the agent the notes of `NAME[:MODE]`: ro (default), review, rw or write-only (repeatable)")
	flags.BoolVar(&o.remember, "remember", false, "ask the agent, when its run ends, to write down what it learnt")
}

func (o lastingOptions) addTo(request *api.CreateRequest) (err error) {
	request.TTL, request.OnTimeout, request.Remember = o.ttl, o.onTimeout, o.remember
	if o.onTimeout != "" && o.ttl == 0 {
		return hint.With(errors.New("--on-timeout has no effect without --ttl"), "add a lifetime, as in: --ttl 30m")
	}
	if o.quota != "" {
		if request.QuotaBytes, err = units.RAMInBytes(o.quota); err != nil || request.QuotaBytes <= 0 {
			return hint.With(fmt.Errorf("--quota %q is not a usable size", o.quota), "give a number and a unit, such as 500m or 2g")
		}
	}
	for _, text := range o.stores {
		attached, err := memory.ParseAttachment(text)
		if err != nil {
			return fmt.Errorf("--memory-store: %w", err)
		}
		request.Memory = append(request.Memory, attached)
	}
	return nil
}

func (d *differences) compareLasting(o *order, box *api.SandboxDetail) {
	lacks := func(line string) { d.lines, d.needsRemoval = append(d.lines, line), true }
	if o.quota != "" && o.request.QuotaBytes != box.QuotaBytes {
		lacks("~ --quota: " + o.quota)
	}
	for _, attached := range o.request.Memory {
		if len(o.stores) > 0 && !slices.Contains(box.Memory, attached) {
			lacks("+ --memory-store: " + attached.String())
		}
	}
}

// renewLifetime applies --ttl to a sandbox that exists.
func (a *app) renewLifetime(ctx context.Context, o *order, box *api.SandboxDetail) error {
	if o.ttl == 0 {
		return nil
	}
	renewed, err := a.daemon().SetTTL(ctx, box.ID, api.TTLRequest{TTL: o.ttl, OnTimeout: o.onTimeout})
	if err == nil && !o.quiet {
		a.note("sandbox %s %s", box.Name, describeLifetime(renewed.Lifetime))
	}
	return err
}

func takesNotes(box api.Sandbox) bool {
	return slices.ContainsFunc(box.Memory, func(attached memory.Attachment) bool { return attached.Mode != memory.ReadOnly })
}

// finishRun sees to the notes of an agent that has ended by itself. It never changes the run's outcome.
func (a *app) finishRun(ctx context.Context, box api.Sandbox, launch api.ProcessRequest, remember bool, outcome error) {
	const killedBySignal = 128
	status, exited := errors.AsType[exitStatus](outcome)
	ended := outcome == nil || exited && !isLeftRunning(outcome) && status != protocol.ExitTimedOut && status < killedBySignal
	if !ended || !takesNotes(box) || ctx.Err() != nil {
		return
	}
	if remember || box.Remember {
		if err := a.askToRemember(ctx, box, launch); api.HasCode(err, api.CodeUnsupported) {
			a.note("%v", err)
		} else if err != nil && ctx.Err() == nil {
			a.warn("the agent did not write down what it learnt: %v", err)
		}
	}
	a.nameWaitingNotes(ctx, box)
}

// askToRemember keeps the agent's answer out of the run's own output.
func (a *app) askToRemember(ctx context.Context, box api.Sandbox, launch api.ProcessRequest) error {
	process, err := a.daemon().StartProcess(ctx, box.ID, api.ProcessRequest{Agent: true, Remember: true, Env: launch.Env, Dir: launch.Dir, Timeout: rememberTimeout})
	if err != nil {
		return err
	}
	return a.showProgress(false, func(report func(sandbox.Progress)) error {
		report(sandbox.Progress{Kind: sandbox.ProgressStep, Text: "Asking " + box.Agent + " to write down what it learnt"})
		last := new(lastBytes)
		dial := func(ctx context.Context) (io.ReadWriteCloser, error) { return a.runningDaemon().Attach(ctx, process) }
		code, err := stream.Session{Dial: dial, Stdout: last, Stderr: last}.Run(ctx)
		if err == nil && code != 0 {
			err = fmt.Errorf("it exited with code %d: %s", code, plaintext.Line(string(*last)))
		}
		return err
	})
}

// lastBytes keeps the end of what is written to it.
type lastBytes []byte

func (l *lastBytes) Write(p []byte) (int, error) {
	const kept = 300
	*l = append(*l, p...)
	*l = slices.Clone((*l)[max(0, len(*l)-kept):])
	return len(p), nil
}

func (a *app) nameWaitingNotes(ctx context.Context, box api.Sandbox) {
	// Asking also has the daemon take in the run's last notes.
	waiting, _ := a.runningDaemon().PendingMemory(ctx, "", memory.Filter{Sandbox: box.Name}) // they wait whether or not they are named
	if len(waiting) > 0 {
		a.note("changes to %d of the notes wait for your review: sbx memory diff --sandbox %s", len(waiting), box.Name)
	}
}
