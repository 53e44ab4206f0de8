package cli

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/sbx/sbx/internal/plaintext"
)

// runServiceLog gives each line, which comes with its time in front, the form that the options ask for.
func runServiceLog(ctx context.Context, a *app, name string, o logsOptions) error {
	lines := &plaintext.LineWriter{To: a.stdout, Style: func(line string) string {
		stamp, text, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		at, err := time.Parse(time.RFC3339Nano, stamp)
		if err != nil { // the rest of a very long line
			text = strings.TrimSuffix(line, "\n")
		}
		switch {
		case o.asJSON:
			encoded, _ := json.Marshal(map[string]any{"time": at, "service": o.service, "text": text}) // a parsed time and strings
			text = string(encoded)
		case o.timestamps && err == nil:
			text = at.Local().Format(time.RFC3339) + " " + text
		}
		return text + "\n"
	}}
	return errors.Join(a.daemon().ServiceLog(ctx, name, o.service, int(o.tail), o.follow, lines), lines.Flush())
}
