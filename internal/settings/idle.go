package settings

import (
	"fmt"
	"strings"
	"time"
)

// SandboxIdleStop holds "off", or a duration for [time.ParseDuration].
const SandboxIdleStop = "sandbox.idleStop"

func checkIdleStop(value any) (any, error) {
	text, _ := value.(string)
	text = strings.ToLower(text)
	limit, err := time.ParseDuration(text)
	switch {
	case text == "off" || text == "" || err == nil && limit == 0:
		return "off", nil
	case err != nil || limit < time.Second:
		return nil, fmt.Errorf("%.80q is not off, or a duration of at least 1s, such as 30m or 2h", text)
	}
	return text, nil
}
