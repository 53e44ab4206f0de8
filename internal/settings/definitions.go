package settings

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/typo"
)

// The keys that sbx acts on.
const (
	TemplateSource          = "template.source"
	NetworkHosts            = "network.hosts"
	NetworkExtraCAs         = "network.extraCAs"
	SecretStore             = "secret.store"
	SecretPassForeignTokens = "secret.passForeignTokens"
	BrowserEnabled          = "browser.enabled"
	SandboxTransport        = "sandbox.transport"
	LogRetentionRecords     = "log.retentionRecords"
	AuditRetentionRecords   = "audit.retentionRecords"
	AuditRetentionDays      = "audit.retentionDays"
	DaemonLogMaxSizeMB      = "daemon.log.maxSizeMB"
	DaemonLogMaxBackups     = "daemon.log.maxBackups"
	DaemonLogMaxAgeDays     = "daemon.log.maxAgeDays"
)

// definition is all that sbx knows about one key.
type definition struct {
	key         string // ending in ".*", a family of keys
	kind        kind
	fallback    any // the default, of the kind's Go type
	description string
	variable    string
	restart     bool // the daemon reads it only when it starts

	// check validates and normalises a value from any source. It does no I/O.
	check func(any) (any, error)
	// prepare runs only when the value is set, and may look at the machine.
	prepare func(any) (any, error)
	// caveat, which follows the key, is shown when the value is set.
	caveat string

	// inert marks a key of Docker's sbx that is stored and never acted on.
	inert bool
	// unenforced says what happens instead, for an inert key that promises a protection.
	unenforced string
}

func definitions() []definition {
	return slices.Concat([]definition{
		{
			key: TemplateSource, kind: kindString, fallback: "auto", variable: "SBX_TEMPLATE_SOURCE",
			check:       oneOf("auto", "pull", "local"),
			description: "Where images come from: pull, local (built here), or auto (pull, else build)",
		},
		{
			key: NetworkHosts, kind: kindObject, fallback: map[string]string{}, check: checkHosts,
			description: "Host names and their IP addresses, used before DNS",
		},
		{
			key: NetworkExtraCAs, kind: kindList, fallback: []string{}, check: checkAbsolute, prepare: prepareCAs,
			description: "PEM files of certificate authorities to trust, beside the host's own",
		},
		{
			key: SecretStore, kind: kindString, fallback: "auto", check: oneOf("auto", "keyring", "file"),
			description: "Where secrets are kept: keyring, file, or auto (keyring, else file)",
		},
		{
			key: SecretPassForeignTokens, kind: kindList, fallback: []string{},
			description: "Services for which a token that the client brings is passed on, not overwritten",
		},
		{
			key: BrowserEnabled, kind: kindBool, fallback: true,
			description: "Let sandboxes open sign-in pages in the host's browser",
		},
		{
			key: SandboxTransport, kind: kindString, fallback: "auto", variable: "SBX_SANDBOX_TRANSPORT",
			check:       oneOf("auto", "socket", "relay"),
			description: "How a new sandbox reaches the daemon: socket, relay (through the engine), or auto",
		},
		{
			key: LogRetentionRecords, kind: kindInt, fallback: 100_000, check: between(1, 100_000_000),
			description: "How many requests and connections the egress log keeps",
		},
		{
			key: AuditRetentionRecords, kind: kindInt, fallback: 100_000, check: between(10, 100_000_000),
			description: "How many records of each class the audit timeline keeps",
		},
		{
			key: AuditRetentionDays, kind: kindInt, fallback: 0, check: between(0, 36_500),
			description: "Days after which an audit record is removed; 0 sets no limit",
		},
		{
			key: DaemonLogMaxSizeMB, kind: kindInt, fallback: 50, check: between(1, 100_000), restart: true,
			description: "Size in megabytes at which the daemon's log is rotated",
		},
		{
			key: DaemonLogMaxBackups, kind: kindInt, fallback: 3, check: between(0, 1000), restart: true,
			description: "How many rotated daemon logs are kept",
		},
		{
			key: DaemonLogMaxAgeDays, kind: kindInt, fallback: 0, check: between(0, 36500), restart: true,
			description: "Days after which a rotated daemon log is deleted; 0 sets no limit",
		},
		{
			key: SandboxIdleStop, kind: kindString, fallback: "off", check: checkIdleStop,
			description: "Stop a sandbox that nobody has used for this long, such as 30m, or off",
		},
	}, backendDefinitions(), proxyDefinitions(), terminalDefinitions(), trustDefinitions(), sigstoreDefinitions(), personalDefinitions(), innerEngineDefinitions(), lastingDefinitions(), governingDefinitions(), usageDefinitions(), apiDefinitions(), dockerDefinitions())
}

func (d definition) isFamily() bool { return strings.HasSuffix(d.key, ".*") }

// define finds a key's definition, which for a member of a family bears the member's key.
func define(key string) (definition, error) {
	all := definitions()
	for _, d := range all {
		if !d.isFamily() && d.key == key {
			return d, nil
		}
	}
	for _, d := range all {
		if member, ok := strings.CutPrefix(key, strings.TrimSuffix(d.key, "*")); ok && d.isFamily() && isName(member) {
			d.key = key
			return d, nil
		}
	}
	err := fmt.Errorf("%w %.80q", ErrUnknownKey, key)
	if near := nearest(key, all); near != "" {
		return definition{}, hint.With(err, "did you mean %s? List the keys with: sbx settings ls --all", near)
	}
	return definition{}, hint.With(err, "list the keys with: sbx settings ls --all")
}

func nearest(key string, all []definition) string {
	const maxTypos, maxLength = 3, 80
	if len(key) > maxLength {
		return ""
	}
	key = strings.ToLower(key)
	best, least := "", min(maxTypos, len(key)/3)+1
	for _, d := range all {
		candidate := strings.ToLower(d.key)
		typos := typo.Distance(key, candidate)
		if slices.Contains(strings.Split(candidate, "."), key) {
			typos = min(typos, 1)
		}
		if typos < least {
			best, least = d.key, typos
		}
	}
	return best
}
