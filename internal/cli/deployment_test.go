package cli

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/version"
)

func TestDeploymentCommands(t *testing.T) {
	const nightly = `{"id":"depl_1","name":"nightly","status":"paused","paused_reason":{"type":"error","error":{"type":"vault_archived_error"}},
		"schedule":{"expression":"0 3 * * *","timezone":"UTC","upcoming_runs_at":["2999-01-01T03:00:00Z"]}}`
	const ended = `{"id":"drun_1","deployment_id":"depl_1","session_id":"sesn_1","status":"timed_out","trigger_context":{"type":"manual"},
		"created_at":"2020-01-01T03:00:00Z","finished_at":"2020-01-01T03:01:30Z","attempts":[{"failure":"too slow"}]}`
	answers := map[string]string{
		"GET /v1/deployments":                 `{"data":[` + nightly + `]}`,
		"POST /v1/deployments/depl_1/pause":   nightly,
		"POST /v1/deployments/depl_1/unpause": strings.Replace(nightly, "paused", "active", 1),
		"POST /v1/deployments/depl_1/run":     `{"id":"drun_1","session_id":"sesn_1","status":"running"}`,
		"GET /v1/deployment_runs/drun_1":      ended,
		"GET /v1/deployment_runs":             `{"data":[` + ended + `]}`,
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		number, revision := version.Current()
		w.Header().Set(api.BuildHeader, number+" "+revision)
		_, _ = io.WriteString(w, answers[r.Method+" "+r.URL.Path])
	}))
	defer server.Close()
	t.Setenv("SBX_HOME", t.TempDir())
	for _, test := range []struct {
		arguments, want string
		exit            int
	}{
		{"ls", "nightly paused (vault_archived_error) 0 3 * * * (UTC) never depl_1", 0},
		{"pause depl_1 --json", `"status": "paused"`, 0},
		{"resume nightly", "Deployment nightly is active. Next run: in ", 0},
		{"run nightly", "Run drun_1 has begun, in session sesn_1.", 0},
		{"run nightly --wait", "run drun_1 timed out: too slow", exitFailure},
		{"run nightly --wait --json", `"status": "timed_out"`, exitFailure},
		{"runs nightly", "manual timed_out 1m30s 1 sesn_1 too slow", 0},
		{"runs weekly", `there is no deployment "weekly"`, exitFailure},
	} {
		var out strings.Builder
		a := &app{stdout: &out, stderr: &out, onDemand: api.NewClient(func(ctx context.Context) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", server.Listener.Addr().String())
		})}
		exit := a.execute(t.Context(), strings.Fields("deployment "+test.arguments))
		if exit != test.exit || !strings.Contains(strings.Join(strings.Fields(out.String()), " "), test.want) {
			t.Errorf("%s: exit %d, want %d and %q in:\n%s", test.arguments, exit, test.exit, test.want, &out)
		}
	}
}
