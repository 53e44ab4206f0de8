package daemon

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/meter"
	"github.com/sbx/sbx/internal/store"
	"github.com/sbx/sbx/internal/telemetry"
	"github.com/sbx/sbx/internal/timeline"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/proxy"
)

// budget is what the proxy needs of a record's MaxTokens, without the record's lock.
type budget struct {
	maxTokens atomic.Int64
	// auditedAt is the Unix time of the last refusal on the timeline.
	auditedAt atomic.Int64
}

func checkBudget(maxTokens int64) error {
	if maxTokens < 0 || maxTokens > api.MostTokens {
		return refuse(api.CodeInvalid, "give a number such as 500000, or 0 for no budget", "max_tokens must be between 0 and %d", int64(api.MostTokens))
	}
	return nil
}

// ownersMaxTokens lets a key's fork keep its source's ceiling.
func (c checkedRequest) ownersMaxTokens() int64 {
	switch {
	case c.origin != nil && c.origin.source != nil:
		return c.origin.source.snapshot().OwnersMaxTokens
	case c.key != "":
		return 0
	}
	return c.MaxTokens
}

// rebudget leaves the record alone if it returns an error.
func rebudget(ctx context.Context, record *store.Sandbox, maxTokens int64) error {
	if ceiling := record.OwnersMaxTokens; keyOf(ctx) == "" {
		record.OwnersMaxTokens = maxTokens
	} else if ceiling > 0 && (maxTokens == 0 || maxTokens > ceiling) {
		return ownersAlone(fmt.Sprintf("lift or pass the owner's budget of %d tokens", ceiling))
	}
	record.MaxTokens = maxTokens
	return nil
}

func (d *daemon) setBudget(r *http.Request, request api.BudgetRequest) (api.Budget, error) {
	e, err := d.sandboxes.ready(r.Context(), r.PathValue("name"))
	if err != nil {
		return api.Budget{}, err
	}
	if request.MaxTokens == nil {
		return api.Budget{}, refuse(api.CodeInvalid, "give a number, or 0 for no budget", "the request has no max_tokens")
	}
	maxTokens := *request.MaxTokens
	if err := checkBudget(maxTokens); err != nil {
		return api.Budget{}, err
	}
	var refused error
	err = d.update(r.Context(), e, nil, func(record *store.Sandbox) { refused = rebudget(r.Context(), record, maxTokens) })
	if err = cmp.Or(refused, err); err != nil {
		return api.Budget{}, err
	}
	e.budget.auditedAt.Store(0)
	e.gateway.Recheck()
	change := timeline.Record{Kind: timeline.Policy, Action: "set", Subject: "token budget", Detail: fmt.Sprintf("%d tokens", maxTokens)}
	if maxTokens == 0 {
		change.Action, change.Detail = "removed", ""
	}
	d.audited(r.Context(), e, change)
	used, err := d.usage.Used(r.Context(), e.id)
	return api.Budget{Sandbox: e.name, SandboxID: e.id, MaxTokens: maxTokens, UsedTokens: used}, err
}

// mustRead keeps a sandbox that has a budget from tunnelling to a model.
func (e *entry) mustRead(target policy.Target) bool {
	return e.budget.maxTokens.Load() > 0 && meter.IsModelHost(target.Host)
}

// overBudget returns why a request to a model may not go, or "".
func (d *daemon) overBudget(e *entry, endpoint meter.Endpoint) string {
	maxTokens := e.budget.maxTokens.Load()
	if maxTokens == 0 {
		return ""
	}
	if endpoint.Uncountable {
		return fmt.Sprintf("sandbox %s has a token budget, and batches and live sessions cannot be counted. To lift it, run this on the host: sbx budget %[1]s off", e.name)
	}
	switch used, err := d.usage.Used(d.lifetime, e.id); {
	case err != nil:
		return fmt.Sprintf("the token budget of sandbox %s cannot be checked. For the cause, run this on the host: sbx usage", e.name)
	case used >= maxTokens:
		return fmt.Sprintf("sandbox %s has used up its token budget (%d of %d). To raise it, run this on the host: sbx budget %[1]s %[4]d", e.name, used, maxTokens, min(used+maxTokens, api.MostTokens))
	}
	return ""
}

// watchModel meters a request if it is for a model.
func (d *daemon) watchModel(e *entry, target policy.Target, r *http.Request) *proxy.Watch {
	endpoint, isModel := meter.Classify(target.Host, r)
	if !isModel {
		return nil
	}
	if endpoint.Socket { // this status makes Codex use HTTP at once
		const why = "sbx counts tokens over HTTP; send this request as a POST"
		return &proxy.Watch{Status: http.StatusUpgradeRequired, JSON: endpoint.API.ErrorBody(why), Note: why}
	}
	span := telemetry.Span{Endpoint: endpoint, Sandbox: e.name, SandboxID: e.id, Host: target.Host, Port: target.Port, Start: time.Now()}
	span.TraceID, span.ParentID = telemetry.ParseTraceparent(r.Header.Get("Traceparent"))
	if why := d.overBudget(e, endpoint); why != "" {
		// A client in a loop must not push all else off the timeline.
		if last := e.budget.auditedAt.Load(); span.Start.Unix()-last >= 60 && e.budget.auditedAt.CompareAndSwap(last, span.Start.Unix()) {
			d.audited(d.lifetime, e, timeline.Record{Actor: "sandbox", Kind: timeline.Request, Action: "denied", Subject: target.String(), Detail: why})
		}
		span.Status, span.Failure, span.End = http.StatusBadRequest, "budget", span.Start
		d.trace(span)
		return &proxy.Watch{Status: span.Status, JSON: endpoint.API.ErrorBody("Refused by sbx: " + why), Note: "refused for the token budget"}
	}
	if endpoint.Uncountable {
		return nil
	}
	answer := meter.NewReader()
	return &proxy.Watch{Body: answer, Done: func(status int, cut bool) {
		if span.Status, span.End = status, time.Now(); cut {
			span.Failure = "cut_short"
		}
		if status/100 == 2 {
			span.Reading = answer.Reading()
			d.usage.Add(e.spender(), span.End, endpoint.API, span.Reading)
		}
		d.trace(span)
	}}
}
