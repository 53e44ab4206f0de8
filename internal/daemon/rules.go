package daemon

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sbx/sbx/internal/org"
	"github.com/sbx/sbx/internal/store"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/policy"
)

// ruleBook holds the user's rules. Readers never wait for the disk.
type ruleBook struct {
	store   *store.Store
	editing sync.Mutex
	current atomic.Pointer[store.Policy]
	// org returns the same file until the administrator changes it.
	org func() (*org.File, error)
}

func loadRules(ctx context.Context, state *store.Store, orgFile func() (*org.File, error)) (*ruleBook, error) {
	stored, err := state.Policy(ctx)
	book := &ruleBook{store: state, org: orgFile}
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

// rulesFor returns the organisation's rules, the user's that apply to a sandbox, and then its own.
func rulesFor(file *org.File, stored *store.Policy, e *entry) []policy.Rule {
	rules := slices.Clone(file.Deny)
	for _, rule := range stored.Rules {
		if rule.SandboxID == e.id || rule.SandboxID == "" && (!e.ties.Confined || rule.Effect != policy.Allow) {
			rules = append(rules, rule.Rule)
		}
	}
	return append(rules, e.ownRules...)
}

// follow returns a source of the sandbox's policy, compiled once for each change.
func (b *ruleBook) follow(e *entry) func() (*policy.Policy, error) {
	var mu sync.Mutex
	var from *store.Policy
	var fromFile *org.File
	var compiled *policy.Policy
	var err error
	return func() (*policy.Policy, error) {
		mu.Lock()
		defer mu.Unlock()
		file, unusable := b.org()
		if unusable != nil {
			return nil, orgFailure{unusable}
		}
		if stored := b.current.Load(); stored != from || file != fromFile {
			from, fromFile = stored, file
			compiled, err = policy.Compile(rulesFor(file, stored, e))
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
