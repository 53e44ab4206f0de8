package e2e

import (
	"strings"
	"testing"
)

func TestDeploymentsRunByHandInSandboxes(t *testing.T) {
	u := newUser(t)
	api := u.service()
	agent, environment := api.add("agents", `{"name": "a", "model": "default", %s}`, shellAgent), api.add("environments", `{"name": "e"}`)
	deploy := func(name, script, limits string) {
		api.add("deployments", `{"name": %q, "agent": %q, "environment_id": %q, %s,
			"initial_events": [{"type": "user.message", "content": [{"type": "text", "text": %q}]}]}`, name, agent, environment, limits, script)
	}
	deploy("flaky", "exit 3", `"retries": 1`)
	deploy("good", "echo done >/mnt/session/outputs/report.txt", `"paused": true`)
	deploy("slow", "sleep 600", `"timeout_seconds": 2`)

	u.must("deployment", "run", "flaky")
	contains(t, u.must("deployment", "run", "good", "--wait"), "succeeded")
	contains(t, u.must("audit", "--json"), `"actor":"schedule:`)
	equal(t, "files handed out", len(u.artifacts()), 1)
	u.refused([]string{"deployment", "run", "slow", "--wait"}, "timed out", "timeout_seconds")
	contains(t, u.must("deployment", "runs"), "good", "succeeded", "slow", "timed_out")

	// The second attempt is half a minute away, and the scheduler's own tests follow it.
	eventually(t, "the first attempt's end", func() bool {
		return strings.Contains(u.must("deployment", "runs", "flaky", "--json"), "exit code 3") && len(u.sandboxes()) == 0
	})
	equal(t, "the run with a retry left", decode[[]struct{ Status string }](t, u.must("deployment", "runs", "flaky", "--json"))[0].Status, "running")
}
