package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/pflag"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/memory"
)

// lastingOptions are the flags of run and create for unattended work.
type lastingOptions struct {
	from, onTimeout, quota string
	ttl                    time.Duration
	maxTokens              int64
	stores, mcp            []string
	remember               bool
}

func (o *lastingOptions) bind(flags *pflag.FlagSet) {
	flags.StringVar(&o.from, "from", "", "start from this `SNAPSHOT`, which names the agent")
	flags.Func("ttl", "end the sandbox after this `DURATION`, such as 10m", func(text string) (err error) {
		o.ttl, err = parseTTL(text)
		return err
	})
	bindOnTimeout(flags, &o.onTimeout)
	flags.Func("max-tokens", "refuse requests to models once the sandbox has used `N` tokens, such as 500k", func(text string) (err error) {
		o.maxTokens, err = parseTokens(text)
		return err
	})
	flags.StringVar(&o.quota, "quota", "", "refuse uploads past this `SIZE` in a workspace that sbx owns")
	flags.StringArrayVar(&o.stores, "memory-store", nil, "give the agent the notes of `NAME[:MODE]`: ro (default), review, rw or write-only (repeatable)")
	flags.StringSliceVar(&o.mcp, "static-mcp", nil, "give the agent only these MCP `SERVERS`, or none (default: all that are registered)")
	flags.BoolVar(&o.remember, "remember", false, "ask the agent, when its run ends, to write down what it learnt")
}

func (o lastingOptions) addTo(request *api.CreateRequest) (err error) {
	request.TTL, request.OnTimeout, request.Remember, request.MaxTokens = o.ttl, o.onTimeout, o.remember, o.maxTokens
	if o.onTimeout != "" && o.ttl == 0 {
		return hint.With(errors.New("--on-timeout has no effect without --ttl"), "add a lifetime, as in: --ttl 30m")
	}
	if o.quota != "" {
		if request.QuotaBytes, err = units.RAMInBytes(o.quota); err != nil || request.QuotaBytes <= 0 {
			return hint.With(fmt.Errorf("--quota %q is not a usable size", o.quota), "give a number and a unit, such as 500m or 2g")
		}
	}
	if o.mcp != nil {
		if request.MCP, err = staticMCP(o.mcp); err != nil {
			return err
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
	if o.mcp != nil && !slices.Equal(o.request.MCP.Loaded, box.MCPServers) {
		lacks("~ --static-mcp: " + listOr(o.request.MCP.Loaded, "none") + " (sbx mcp load and unload change this in place)")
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
	if err != nil {
		return err
	}
	if box.Lifetime = renewed.Lifetime; !o.quiet {
		a.note("sandbox %s %s", box.Name, describeLifetime(box.Lifetime))
	}
	return nil
}

// nameEndedLifetime explains a run that its sandbox's lifetime cut short, and reports whether one did.
func (a *app) nameEndedLifetime(ctx context.Context, box api.Sandbox) bool {
	isOver := func(l *api.Lifetime) bool { return l != nil && l.ExpiresAt.Before(time.Now()) }
	if !isOver(box.Lifetime) {
		return false
	}
	// It may have been extended since.
	if now, err := a.runningDaemon().Sandbox(ctx, box.ID); !isOver(now.Lifetime) && !api.HasCode(err, api.CodeNotFound) {
		return false
	}
	a.note("the lifetime of sandbox %s ended; give it longer with --ttl", box.Name)
	return true
}
