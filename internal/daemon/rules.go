package daemon

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sbx/sbx/internal/store"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/policy"
)

// ruleBook holds the user's rules. Readers never wait for the disk.
type ruleBook struct {
	store   *store.Store
	editing sync.Mutex
	current atomic.Pointer[store.Policy]
}

func loadRules(ctx context.Context, state *store.Store) (*ruleBook, error) {
	stored, err := state.Policy(ctx)
	book := &ruleBook{store: state}
	book.current.Store(&stored)
	return book, err
}

// edit stores what change makes of a copy, and only then puts it in force.
func (b *ruleBook) edit(ctx context.Context, change func(*store.Policy) error) error {
	b.editing.Lock()
	defer b.editing.Unlock()
	updated := *b.current.Load()
	updated.Rules = slices.Clone(updated.Rules)
	if err := change(&updated); err != nil {
		return err
	}
	if err := b.store.SetPolicy(context.WithoutCancel(ctx), updated); err != nil {
		return err
	}
	b.current.Store(&updated)
	return nil
}

// forget drops the rules of a sandbox, which the store has deleted with it.
func (b *ruleBook) forget(sandboxID string) {
	b.editing.Lock()
	defer b.editing.Unlock()
	updated := *b.current.Load()
	updated.Rules = slices.DeleteFunc(slices.Clone(updated.Rules), func(rule store.Rule) bool { return rule.SandboxID == sandboxID })
	if len(updated.Rules) != len(b.current.Load().Rules) {
		b.current.Store(&updated)
	}
}

// rulesFor returns the user's rules that apply to a sandbox, and then its own.
func rulesFor(stored *store.Policy, e *entry) []policy.Rule {
	var rules []policy.Rule
	for _, rule := range stored.Rules {
		if rule.SandboxID == "" || rule.SandboxID == e.id {
			rules = append(rules, rule.Rule)
		}
	}
	return append(rules, e.ownRules...)
}

// follow returns a source of the sandbox's policy, compiled once for each change.
func (b *ruleBook) follow(e *entry) func() (*policy.Policy, error) {
	var mu sync.Mutex
	var from *store.Policy
	var compiled *policy.Policy
	var err error
	return func() (*policy.Policy, error) {
		mu.Lock()
		defer mu.Unlock()
		if stored := b.current.Load(); stored != from {
			from = stored
			compiled, err = policy.Compile(rulesFor(stored, e))
		}
		return compiled, err
	}
}

// kitRules groups a plan's patterns into one rule for each kit and effect.
func kitRules(plan *kit.Plan, sandboxName string) []policy.Rule {
	var rules []policy.Rule
	add := func(effect policy.Effect, entries []kit.NetworkRule) {
		for _, entry := range entries {
			id := "kit:" + entry.Kit + ":" + string(effect)
			at := slices.IndexFunc(rules, func(rule policy.Rule) bool { return rule.ID == id })
			if at < 0 {
				at = len(rules)
				rules = append(rules, policy.Rule{ID: id, Effect: effect, Source: policy.SourceKit, Kit: entry.Kit, Sandbox: sandboxName})
			}
			rules[at].Resources = append(rules[at].Resources, entry.Pattern)
		}
	}
	add(policy.Allow, plan.Allow)
	add(policy.Deny, plan.Deny)
	return rules
}
