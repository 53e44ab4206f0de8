package daemon

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/egresslog"
	"github.com/sbx/sbx/internal/event"
	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/internal/store"
	"github.com/sbx/sbx/internal/timeline"
	"github.com/sbx/sbx/sandbox"
	"github.com/sbx/sbx/secret"
)

func details(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "; ")
}

// labelled is empty without a value.
func labelled(label, value string) string {
	if value == "" {
		return ""
	}
	return label + " " + value
}

func variableNames(variables []string) string {
	var names []string
	for _, variable := range variables {
		name, _, _ := strings.Cut(variable, "=")
		names = append(names, name)
	}
	return labelled("variables", strings.Join(names, ","))
}

func (d *daemon) auditEvent(ctx context.Context, happened event.Event) {
	record := timeline.Record{
		Sandbox: happened.Sandbox, SandboxID: happened.SandboxID,
		Action: string(happened.Action), Subject: happened.Name, Detail: details(happened.Detail, happened.Reason),
	}
	switch happened.Type {
	case event.Sandbox:
		record.Kind = timeline.Lifecycle
	case event.Secret:
		record.Kind = timeline.Secret
	case event.Rule:
		record.Kind, record.Subject = timeline.Policy, "rule "+happened.Name
	default:
		record.Kind, record.Subject = timeline.Data, string(happened.Type)+" "+happened.Name
	}
	d.audited(ctx, nil, record)
}

// auditPlan comes before the kits run, so that a failed attempt leaves them on record too.
func (d *daemon) auditPlan(ctx context.Context, e *entry, c checkedRequest) {
	var mounts []string
	for _, mount := range c.mounts {
		mounts = append(mounts, mount.Source)
	}
	d.audited(ctx, e, timeline.Record{Kind: timeline.Lifecycle, Action: "requested", Subject: e.name, Detail: details(
		labelled("template", c.Template), labelled("mounts", strings.Join(mounts, ",")), variableNames(c.Env),
	)})
	for _, info := range e.plan.Kits {
		source := withoutLogin(info.Reference)
		if info.Builtin {
			source = "built-in"
		}
		d.audited(ctx, e, timeline.Record{Kind: timeline.Kit, Action: "chosen", Subject: info.Name, Detail: details(
			labelled("source", source), labelled("at", info.Pinned), labelled("digest", info.Digest),
		)})
	}
	switch {
	case c.key != "":
		d.auditConsent(ctx, e, "allowed", "by the owner's settings for API keys")
	case c.Consent != "":
		d.auditConsent(ctx, e, "given", "")
	case c.agreedBefore:
		d.auditConsent(ctx, e, "remembered", "")
	case c.review.NeedsConsent:
		d.auditConsent(ctx, e, "absent", "what needs it is withheld")
	}
}

func withoutLogin(reference string) string {
	scheme, rest, isURL := strings.Cut(reference, "://")
	authority, _, _ := strings.Cut(rest, "/")
	if at := strings.LastIndex(authority, "@"); isURL && at >= 0 {
		return scheme + "://" + rest[at+1:]
	}
	return reference
}

func (d *daemon) auditConsent(ctx context.Context, e *entry, action, how string) {
	var services []string
	for _, credential := range e.plan.Credentials {
		services = append(services, credential.Service)
	}
	if e.plan.Privileged {
		how = details(how, "privileged mode")
	}
	d.audited(ctx, e, timeline.Record{Kind: timeline.Consent, Action: action, Subject: "plan " + e.plan.Digest(), Detail: details(
		how, labelled("credentials", strings.Join(services, ",")), labelled("real tokens of", strings.Join(e.plan.Passthrough(), ",")),
	)})
}

// auditFailure leaves out the error, which may quote a kit's output.
func (d *daemon) auditFailure(ctx context.Context, e *entry, detail string) {
	d.audited(ctx, e, timeline.Record{Kind: timeline.Lifecycle, Action: "failed", Subject: e.name, Detail: detail})
}

func (d *daemon) auditProcess(ctx context.Context, e *entry, request api.ProcessRequest, process sandbox.Process, failure error) {
	record := timeline.Record{Kind: timeline.Command, Action: "ran", Subject: plaintext.ShellWords(process.Command...)}
	switch {
	case request.Agent:
		record.Detail = "the agent"
	case request.SSH:
		record.Detail = "over SSH"
	}
	if failure != nil {
		record.Action = "failed"
	}
	record.Detail = details(record.Detail, labelled("as", process.User), labelled("in", process.Dir), variableNames(request.Env))
	d.audited(ctx, e, record)
}

// auditRequests is called by the egress log's writer, so no request waits for it.
func (d *daemon) auditRequests(counted egresslog.HostSummary) {
	record := timeline.Record{
		Time: counted.FirstSeen, Actor: "sandbox", Sandbox: counted.Sandbox, SandboxID: counted.SandboxID, Kind: timeline.Request,
		Action: "denied", Subject: counted.Host, Detail: cmp.Or(labelled("rule", counted.Rule), counted.Reason), Count: counted.Count,
	}
	if counted.Allowed {
		record.Action = "allowed"
	}
	d.timeline.Fold(record)
}

// auditChange records a change to a sandbox's set-up, unless it failed.
func (d *daemon) auditChange(ctx context.Context, e *entry, action, subject string, failure error) {
	if failure == nil {
		d.audited(ctx, e, timeline.Record{Kind: timeline.Lifecycle, Action: action, Subject: subject})
	}
}

func describeLifetime(lifetime *api.Lifetime) string {
	if lifetime == nil {
		return "no lifetime"
	}
	return "a lifetime of " + lifetime.TTL.String() + ", then " + lifetime.OnTimeout
}

// asSchedule names the deployment that a sandbox works for, unless a request asked for the work.
func asSchedule(ctx context.Context, ties store.SessionTies) context.Context {
	if ties.Deployment == "" || actorOf(ctx) != "daemon" {
		return ctx
	}
	return asActor(ctx, "schedule:"+ties.Deployment)
}

// auditedLogins records the logins that a sandbox makes or renews.
type auditedLogins struct {
	*secret.Store
	d *daemon
	e *entry
}

func (l auditedLogins) Set(key secret.Key, value string) error {
	l.d.timeline.Scrub()
	err := l.Store.Set(key, value)
	if err == nil {
		record := timeline.Record{Actor: "sandbox", Kind: timeline.Secret, Action: "saved", Subject: key.Service, Detail: "a login"}
		if key.Scope == "" {
			record.Detail += ", for all sandboxes"
		}
		l.d.audited(l.d.lifetime, l.e, record)
	}
	return err
}
