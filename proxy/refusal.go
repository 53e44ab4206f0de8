package proxy

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"strconv"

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

func blocked(sandbox string, t policy.Target, d policy.Decision) *refusal {
	if d.Rule != nil {
		return &refusal{status: http.StatusForbidden, text: denyRuleText(t, d), denial: &d}
	}
	resource := t
	if d.Guarded.IsLoopback() {
		resource.Host = "localhost"
	} else if d.Guarded.IsValid() {
		resource.Host = d.Guarded.String()
	}
	return forbidden(t, d, "To allow it, run this on the host:\n  "+
		plaintext.ShellWords("sbx", "policy", "allow", "network", "--sandbox", sandbox, resource.String()))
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
	return fmt.Sprintf("%s %s\nrule: %q denies %s\nsource: %s\n%s\n",
		headline, t, cmp.Or(rule.Name, rule.ID), d.Pattern, source, nextStep)
}

// undecided denies because a check could not finish. The cause may describe
// the host machine, so only the log gets it.
func undecided(t policy.Target, what string, cause error) *refusal {
	why := forbidden(t, policy.Decision{Reason: what + " could not be read"},
		"For the cause, run this on the host:\n  sbx policy log")
	why.denial.Reason += ": " + cause.Error()
	why.cause = cause
	return why
}

// misdirected denies a connection that names a second host.
func misdirected(t policy.Target, field, name string) *refusal {
	return forbidden(t, policy.Decision{Reason: fmt.Sprintf("the %s %.255q is not the host that was connected to", field, name)},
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
		status: http.StatusBadRequest, cause: cause, denial: &policy.Decision{Reason: "malformed request"},
		text: fmt.Sprintf("The sbx proxy cannot serve this request: %s\n", plaintext.Line(cause.Error())),
	}
}

func overLimit(limit int, what string) *refusal {
	reason := fmt.Sprintf("the sandbox is at its limit of %d %s", limit, what)
	return &refusal{
		status: http.StatusServiceUnavailable, denial: &policy.Decision{Reason: reason},
		text: "The sbx proxy is busy: " + reason + ". Close some and try again.\n",
	}
}
