package daemon

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/commandrule"
	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/timeline"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/sandbox"
)

const commandsDocument, maxCommandRules = "command-rules", 1000

// commandBook holds the command rules. Readers never wait.
type commandBook struct {
	editing sync.Mutex
	current atomic.Pointer[[]commandrule.Rule]
}

func (d *daemon) governingRoutes() routeTable {
	return routeTable{
		"POST /v1/stop-all":                      answer(d.stopAll),
		"POST /v1/policy/commands":               answerBody(d.addCommandRule),
		"DELETE /v1/policy/commands":             answer(d.removeCommandRule),
		"POST /v1/policy/commands/checks":        answerBody(d.checkCommand),
		"POST /v1/sandboxes/{name}/bucket-write": answerBody(d.askAboutBucket),
	}
}

func (d *daemon) loadCommandRules(ctx context.Context) error {
	var rules []commandrule.Rule
	d.commands.current.Store(&rules)
	return d.store.Document(ctx, commandsDocument, &rules)
}

// commandRulesIn returns the rules that apply to a sandbox or, with none, all but those of removed ones.
func (d *daemon) commandRulesIn(scope *entry) (rules []commandrule.Rule) {
	stored := d.commands.current.Load()
	if stored == nil {
		return nil
	}
	for _, rule := range *stored {
		if rule.SandboxID == "" || rule.SandboxID == scope.scopeID() {
			rules = append(rules, rule)
		} else if scope == nil {
			if _, err := d.sandboxes.find(rule.SandboxID); err == nil {
				rules = append(rules, rule)
			}
		}
	}
	return rules
}

// commandRules is what binds a sandbox or, with none, every sandbox.
func (d *daemon) commandRules(e *entry) commandrule.Set {
	rules := slices.DeleteFunc(d.commandRulesIn(e), func(rule commandrule.Rule) bool { return e == nil && rule.SandboxID != "" })
	// While the settings cannot be read, whoever has rules gets the stricter reading.
	unmatched := setting(d, (*settings.Settings).String, settings.CommandUnmatched)
	return commandrule.Set{Rules: rules, DenyUnmatched: unmatched == "deny" || unmatched == "" && len(rules) > 0}
}

func (d *daemon) editCommandRules(ctx context.Context, change func([]commandrule.Rule) ([]commandrule.Rule, error)) error {
	d.commands.editing.Lock()
	defer d.commands.editing.Unlock()
	rules, err := change(d.commandRulesIn(nil))
	if err == nil && len(rules) > maxCommandRules {
		err = refuse(api.CodeInvalid, "remove some with: sbx policy rm command", "the limit of %d command rules is reached", maxCommandRules)
	}
	if err == nil {
		err = d.store.SetDocument(ctx, commandsDocument, rules)
	}
	if err == nil {
		d.commands.current.Store(&rules)
	}
	return err
}

func (d *daemon) addCommandRule(r *http.Request, request api.CommandRuleRequest) (commandrule.Rule, error) {
	ctx := r.Context()
	scope, err := d.sandboxes.findScope(request.Sandbox)
	added := commandrule.Rule{
		ID: uuid.NewString()[:8], Effect: request.Effect, Pattern: commandrule.Tidy(request.Pattern), Timeout: request.Timeout,
		Source: policy.SourceLocal, Sandbox: scope.scopeName(), SandboxID: scope.scopeID(),
	}
	if err != nil {
		return added, err
	} else if err := added.Check(); err != nil {
		return added, refuse(api.CodeInvalid, "`sbx policy allow command --help` describes the rules", "%v", err)
	} else if err := d.limitScope(ctx, added.SandboxID); err != nil {
		return added, err
	}
	if keyOf(ctx) != "" {
		// Such a rule would open the owner's list, now or once the setting changes.
		if added.Source = policy.SourceAPI; added.Effect == policy.Allow {
			return added, ownersAlone("add a rule that allows a command")
		}
	}
	err = d.editCommandRules(ctx, func(rules []commandrule.Rule) ([]commandrule.Rule, error) {
		for i, rule := range rules {
			if rule.Effect == added.Effect && rule.Pattern == added.Pattern && rule.SandboxID == added.SandboxID && rule.Source == added.Source {
				added.ID = rule.ID
				rules[i] = added
				return rules, nil
			}
		}
		return append(rules, added), nil
	})
	if err == nil {
		d.auditCommandRule(ctx, "created", added)
	}
	return added, err
}

func (d *daemon) removeCommandRule(r *http.Request) (removed commandrule.Rule, err error) {
	ctx, id := r.Context(), r.URL.Query().Get("id")
	err = d.editCommandRules(ctx, func(rules []commandrule.Rule) ([]commandrule.Rule, error) {
		at := slices.IndexFunc(rules, func(rule commandrule.Rule) bool { return rule.ID == id })
		if at < 0 {
			return nil, refuse(api.CodeNotFound, "list them with: sbx policy ls --type command", "there is no command rule %.80q", id)
		}
		if removed = rules[at]; keyOf(ctx) != "" && removed.Source != policy.SourceAPI {
			return nil, ownersAlone("remove the owner's command rule " + id)
		}
		return slices.Delete(rules, at, at+1), d.limitScope(ctx, removed.SandboxID)
	})
	if err == nil {
		d.auditCommandRule(ctx, "removed", removed)
	}
	return removed, err
}

// copyCommandRules keeps a fork from being a way round its source's rules.
func (d *daemon) copyCommandRules(ctx context.Context, from, to *entry) error {
	return d.editCommandRules(ctx, func(rules []commandrule.Rule) ([]commandrule.Rule, error) {
		for _, rule := range slices.Clone(rules) {
			if rule.SandboxID == from.id {
				rule.ID, rule.SandboxID, rule.Sandbox = uuid.NewString()[:8], to.id, to.name
				rules = append(rules, rule)
			}
		}
		return rules, nil
	})
}

func (d *daemon) clearCommandRules(ctx context.Context) error {
	var removed []commandrule.Rule
	err := d.editCommandRules(ctx, func(rules []commandrule.Rule) ([]commandrule.Rule, error) { removed = rules; return nil, nil })
	for i := 0; err == nil && i < len(removed); i++ {
		d.auditCommandRule(ctx, "removed", removed[i])
	}
	return err
}

func (d *daemon) auditCommandRule(ctx context.Context, action string, rule commandrule.Rule) {
	e, _ := d.sandboxes.find(rule.SandboxID) // none for a rule about all
	d.audited(ctx, e, timeline.Record{Kind: timeline.Policy, Action: action, Subject: "rule " + rule.ID, Detail: rule.String()})
}

func (d *daemon) checkCommand(_ *http.Request, check api.CommandCheck) (commandrule.Decision, error) {
	scope, err := d.sandboxes.findScope(check.Sandbox)
	return d.commandRules(scope).JudgeScript(check.Script), err
}

// admitProcess applies the command rules. An agent is judged only for the arguments that it is given, and gets no time limit.
func (d *daemon) admitProcess(ctx context.Context, e *entry, request api.ProcessRequest, process *sandbox.Process) error {
	words := process.Command
	forSSH := len(words) > 2 && words[0] == protocol.BinaryPath && words[1] == protocol.Tool && (words[2] == protocol.ToolSFTP || words[2] == protocol.ToolDial)
	if forSSH || request.Agent && (request.Remember || len(request.Command) == 0) {
		return nil
	}
	decision := d.commandRules(e).Judge(words)
	if !decision.Allowed {
		d.audited(ctx, e, timeline.Record{Kind: timeline.Command, Action: "denied", Subject: words[0], Detail: decision.Reason})
		return refuse(api.CodeForbidden, "see the rules with: sbx policy ls "+e.name+" --type command", "the command was not run: %s", decision.Reason)
	}
	if !request.Agent {
		process.Timeout = shorter(process.Timeout, decision.Timeout)
	}
	return nil
}

// shorter takes anything below a nanosecond for no limit.
func shorter(a, b time.Duration) time.Duration {
	if b > 0 && (a <= 0 || b < a) {
		return b
	}
	return a
}
