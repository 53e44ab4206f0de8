package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strconv"
	"strings"

	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/policy"
)

// refusal is the proxy's own answer in place of a host's. Agents' hooks match
// how the text of a 403 starts, so its first lines must not change.
type refusal struct {
	status int
	text   string
	denial *policy.Decision // nil if the target was allowed but failed
	cause  error            // for the log
}

func (r *refusal) write(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("Content-Length", strconv.Itoa(len(r.text)))
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(r.status)
	_, _ = io.WriteString(w, r.text)
}

// The proxy's own values of [policy.Decision.Kind].
const (
	kindUninspectable = "uninspectable"
	kindMisdirected   = "misdirected"
	kindLimit         = "limit"
	kindReserved      = "reserved"
	kindError         = "error"
)

func blocked(sandbox string, a attempt, d policy.Decision) *refusal {
	t, resource := a.target, a.target
	if d.Rule != nil {
		return &refusal{status: http.StatusForbidden, text: denyRuleText(t, d), denial: &d}
	}
	// The host is open to other requests, so the rule to add is one for this request.
	narrow := a.request != nil && d.Inspect
	if d.Guarded.IsLoopback() {
		resource.Host = "localhost"
	} else if d.Guarded.IsValid() && !narrow {
		resource.Host = d.Guarded.String()
	}
	command := []string{"sbx", "policy", "allow", "network", "--sandbox", sandbox, resource.String()}
	if _, err := netip.ParseAddr(resource.Host); narrow && err != nil {
		methods, path := a.request.Scope()
		command = append(command, "--method", strings.Join(methods, ","), "--path", path)
		d.Reason = fmt.Sprintf("no rule allows %.40s %.300s", a.request.Method, plaintext.Line(a.request.Path))
	}
	nextStep := "To allow it, run this on the host:\n  " + plaintext.ShellWords(command...)
	if d.Kind != policy.KindUnmatched {
		return forbidden(t, d, nextStep)
	}
	return &refusal{
		status: http.StatusForbidden, denial: &d,
		text: fmt.Sprintf("Approval required for %s.\ndetail: %s\nTo review it, run this on the host:\n  sbx policy approval ls\n%s\n", t, d.Reason, nextStep),
	}
}

func forbidden(t policy.Target, d policy.Decision, nextStep string) *refusal {
	return &refusal{
		status: http.StatusForbidden, denial: &d,
		text: fmt.Sprintf("Blocked by network policy: domain %s\ndetail: %s\n%s\n", t, d.Reason, nextStep),
	}
}

func denyRuleText(t policy.Target, d policy.Decision) string {
	rule := d.Rule
	headline, source, nextStep := "Blocked by local rule for", string(rule.Source), ""
	switch rule.Source {
	case policy.SourceKit:
		source = fmt.Sprintf("kit %q", rule.Kit)
		nextStep = "A deny wins over every allow. To reach this host, make the sandbox without that kit or its rule."
	case policy.SourceOrg:
		headline, nextStep = "Blocked by org policy for", "Only your organisation can change this rule."
	default:
		command := []string{"sbx", "policy", "rm", "network", "--id", rule.ID}
		if rule.Sandbox != "" {
			command = append(command, "--sandbox", rule.Sandbox)
		}
		nextStep = "To remove the rule, run this on the host:\n  " + plaintext.ShellWords(command...)
	}
	denied := d.Pattern
	if rule.IsHTTP() {
		flags := []string{"--method", cmp.Or(strings.Join(rule.Methods, ","), "ANY"), "--path", cmp.Or(rule.Path, "/**")}
		for _, condition := range rule.Query {
			flags = append(flags, "--query", condition)
		}
		denied += " " + plaintext.Line(plaintext.ShellWords(flags...))
	}
	return fmt.Sprintf("%s %s\nrule: %q denies %s\nsource: %s\n%s\n",
		headline, t, cmp.Or(rule.Name, rule.ID), denied, source, nextStep)
}

// undecided denies because a check could not finish. The cause may describe
// the host machine, so only the log gets it.
func undecided(t policy.Target, what string, cause error) *refusal {
	nextStep := cmp.Or(plaintext.Block(publicText(cause)), "For the cause, run this on the host:\n  sbx policy log")
	why := forbidden(t, policy.Decision{Kind: kindError, Reason: what + " could not be read"}, nextStep)
	why.denial.Reason += ": " + cause.Error()
	why.cause = cause
	return why
}

// publicText returns what err lets a sandbox know, if anything.
func publicText(err error) string {
	var public interface{ Public() string }
	if errors.As(err, &public) {
		return public.Public()
	}
	return ""
}

func uninspectable(t policy.Target) *refusal {
	return forbidden(t, policy.Decision{Kind: kindUninspectable, Reason: "each request to this host must be read, and the connection is neither TLS nor HTTP/1"},
		"Limit the host's HTTP rules to its web ports, as in example.com:443, and allow this port by a rule of its own.")
}

var errReserved = errors.New("sbx serves its own API there")

func reserved(t policy.Target) *refusal {
	return forbidden(t, policy.Decision{Kind: kindReserved, Reason: errReserved.Error()}, "No rule opens it to a sandbox.")
}

func unmediated(t policy.Target) *refusal {
	return forbidden(t, policy.Decision{Kind: kindMisdirected, Reason: "this host handles logins, so it is served only over TLS that names it"},
		"Use an https:// URL with the host's own name.")
}

// misdirected denies a connection that names a second host.
func misdirected(t policy.Target, field, name string) *refusal {
	return forbidden(t, policy.Decision{Kind: kindMisdirected, Reason: fmt.Sprintf("the %s %.255q is not the host that was connected to", field, name)},
		"Connect to that host by its own name.")
}

func unreachable(t policy.Target, cause error) *refusal {
	return &refusal{
		status: http.StatusBadGateway, cause: cause,
		text: fmt.Sprintf("The sbx proxy could not get an answer from %s: %s\n", t, plaintext.Line(cause.Error())),
	}
}

func malformed(cause error) *refusal {
	return &refusal{
		status: http.StatusBadRequest, cause: cause, denial: &policy.Decision{Kind: policy.KindInvalid, Reason: "malformed request"},
		text: fmt.Sprintf("The sbx proxy cannot serve this request: %s\n", plaintext.Line(cause.Error())),
	}
}

func overLimit(limit int, what string) *refusal {
	reason := fmt.Sprintf("the sandbox is at its limit of %d %s", limit, what)
	return &refusal{
		status: http.StatusServiceUnavailable, denial: &policy.Decision{Kind: kindLimit, Reason: reason},
		text: "The sbx proxy is busy: " + reason + ". Close some and try again.\n",
	}
}
