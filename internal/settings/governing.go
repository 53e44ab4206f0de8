package settings

import (
	"fmt"
	"time"
)

// The keys for approvals hold "off", or a duration for [time.ParseDuration].
const (
	ApprovalTimeout       = "approval.timeout"
	ApprovalToolTimeout   = "approval.toolTimeout"
	ApprovalMemoryTimeout = "approval.memoryTimeout"
)

// CommandUnmatched holds allow or deny.
const CommandUnmatched = "command.unmatched"

func governingDefinitions() []definition {
	limit := func(key, fallback, description string) definition {
		return definition{key: key, kind: kindString, fallback: fallback, check: checkIdleStop, description: description}
	}
	return []definition{
		limit(ApprovalTimeout, "10m", "How long an MCP call or a bucket write waits for approval before it is denied, or off"),
		limit(ApprovalToolTimeout, "24h", "How long a session's tool call waits for approval before it is denied, or off"),
		limit(ApprovalMemoryTimeout, "off", "How long a memory change waits for review before it is rejected and lost, or off"),
		{
			key: CommandUnmatched, kind: kindString, fallback: "allow", check: checkUnmatched,
			description: "What happens to a command that no command rule matches: allow or deny",
		},
	}
}

func checkUnmatched(value any) (any, error) {
	if value != "allow" && value != "deny" {
		return nil, fmt.Errorf("%.80q is not allow or deny", value)
	}
	return value, nil
}

// Limit reads a setting that holds a duration. It is zero for off.
func (s *Settings) Limit(key string) time.Duration {
	limit, _ := time.ParseDuration(s.String(key))
	return limit
}
