package managed

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestScheduleRunsOnceAndNeverOverlaps(t *testing.T) {
	r := newDeploymentRig(t)
	path := r.deploy(object{"schedule": cronSchedule("*/10 * * * *")})
	r.advance(10 * time.Minute)
	first := r.wantRuns("running[running]")
	r.advance(time.Minute)
	r.advance(9 * time.Minute)
	r.wantRuns("running[running]skipped[]")
	r.endTurn(first, "")
	r.wantRuns("succeeded[succeeded]skipped[]")
	r.locked(func() { wantText(t, r.archived[*first.SessionID], "1") })
	schedule := r.must("GET"+path, nil)["schedule"].(object)
	wantText(t, []any{schedule["last_run_at"], schedule["upcoming_runs_at"].([]any)[0]}, "[2030-01-01T08:10:30Z 2030-01-01T08:30:00Z]")
	wantText(t, r.everyPage("/v1/deployment_runs?has_error=false&trigger_type=schedule", "trigger_context"), "[map[scheduled_at:2030-01-01T08:10:00Z type:schedule]]")

	r.down(-15 * time.Minute) // the clock is set back
	r.advance(15 * time.Minute)
	r.wantRuns("succeeded[succeeded]skipped[]")
}

func TestMissedRunsAreNotReplayed(t *testing.T) {
	r := newDeploymentRig(t)
	path := r.deploy(object{"schedule": cronSchedule("0 * * * *"), "paused": true})
	r.advance(time.Hour)
	r.must("POST"+path+"/unpause", nil)
	r.advance(time.Minute)
	r.down(2*time.Hour - time.Minute) // until half a minute after a run's time
	r.advance(time.Minute)
	r.advance(3*time.Hour + 9*time.Minute) // asleep
	r.wantRuns("")
	r.advance(50 * time.Minute)
	r.endTurn(r.wantRuns("running[running]"), "")
	r.wantRuns("succeeded[succeeded]") // before the clock passes its time limit
	r.must("POST"+path+"/pause", nil)
	r.advance(time.Hour)
	r.must("POST"+path+"/run", nil)
	r.endTurn(r.wantRuns("succeeded[succeeded]running[running]"), "")
	r.wantRuns("succeeded[succeeded]succeeded[succeeded]")

	archived := r.must("POST"+path+"/archive", nil)
	wantText(t, []any{archived["status"], archived["schedule"].(object)["upcoming_runs_at"]}, "[active []]")
	r.advance(time.Hour)
	r.wantRuns("succeeded[succeeded]succeeded[succeeded]")
	for _, action := range []string{"", "/run", "/pause", "/unpause"} {
		r.refused("POST"+path+action, nil, 400, "archived")
	}
}

func TestRunIsLimitedAndRetriedAcrossRestarts(t *testing.T) {
	r := newDeploymentRig(t)
	r.must("POST"+r.deploy(object{"timeout_seconds": 600, "retries": 2})+"/run", nil)
	r.down(5 * time.Minute)
	r.endTurn(r.wantRuns("running[running]"), "the agent crashed")
	r.wantRuns("running[failed]")
	r.down(time.Minute)
	r.wantRuns("running[failed running]")
	r.advance(10 * time.Minute)
	r.wantRuns("running[failed timed_out]")
	r.advance(time.Minute)
	last := r.wantRuns("running[failed timed_out running]")
	check(t, r.Close())
	r.endTurn(last, "")
	r.down(time.Hour)
	last = r.wantRuns("succeeded[failed timed_out succeeded]")
	r.locked(func() {
		wantText(t, []any{last.Attempts[0].Failure, len(r.started), len(r.archived)}, "[the agent crashed 3 3]")
	})
}

func TestRunThatWasStoredButNotStartedIsTakenUp(t *testing.T) {
	r := newDeploymentRig(t)
	r.deploy(nil)
	all, err := r.deployments().all(t.Context(), "")
	check(t, err)
	run := r.scheduler.newRun(all[0], TriggerContext{Type: "manual"})
	r.advance(0)
	check(t, r.addRun(t.Context(), run))
	r.down(time.Minute)
	r.wantRuns("running[running]")
	r.locked(func() { wantText(t, r.started, "map["+*run.SessionID+":1]") })
}

func TestRefusedSessionFailsItsRun(t *testing.T) {
	r := newDeploymentRig(t)
	for code, want := range map[string]string{
		"vault_archived": "failed vault_archived_error paused", "agent_not_found": "failed agent_archived_error paused",
		"session_rate_limited": "running session_rate_limited_error active", "": "failed session_creation_rejected_error active",
	} {
		r.locked(func() { r.refusal = &Error{Status: 400, Code: code, Message: "no"} })
		path := r.deploy(object{"retries": 1})
		run := r.must("POST"+path+"/run", nil)
		wantText(t, []any{run["status"], run["error"].(object)["type"], r.must("GET"+path, nil)["status"], run["session_id"]}, "["+want+" <nil>]")
	}
	wantText(t, len(r.everyPage("/v1/deployments?status=paused", "paused_reason")), "2")
}

func TestDeploymentUpdatesAndRefusals(t *testing.T) {
	r := newDeploymentRig(t)
	path := r.deploy(object{"schedule": cronSchedule("0 9 * * *"), "vault_ids": []string{"vlt_a"}, "description": "d", "timeout_seconds": 5})
	d := r.must("POST"+path, object{"schedule": nil, "vault_ids": nil, "description": "", "retries": 3})
	wantText(t, []any{d["name"], d["schedule"], d["vault_ids"], d["description"], d["retries"], d["timeout_seconds"], d["environment_id"]}, "[nightly <nil> [] <nil> 3 5 env_a]")
	bad := []object{{"name": ""}, {"agent": nil}, {"environment_id": ""}, {"initial_events": []any{}}, {"timeout_seconds": 0}, {"retries": 11}}
	for _, expression := range []string{"", "@daily", "* * * * * *", "61 * * * *", "0 0 30 2 *", "0 0 ? * *", ", * * * *", "TZ=UTC * * * *", "0 0 * * 8", "0 0 * * 1-7/0"} {
		bad = append(bad, object{"schedule": cronSchedule(expression)})
	}
	for _, zone := range []string{"", "Local", "Mars/Olympus", "../passwd"} {
		bad = append(bad, object{"schedule": object{"type": "cron", "expression": "* * * * *", "timezone": zone}})
	}
	for _, change := range bad {
		for field := range change {
			r.refused("POST /v1/deployments", deploymentBody(change), 400, field)
			r.refused("POST"+path, change, 400, field)
		}
	}
	wantText(t, r.must("GET"+path, nil), fmt.Sprint(d))
}

func TestRunHistoryIsBounded(t *testing.T) {
	r := newDeploymentRig(t)
	path := r.deploy(nil)
	first := r.must("POST"+path+"/run", nil)
	_, err := r.db.ExecContext(t.Context(), `WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?)
		INSERT INTO objects (kind, id, parent, created_at, body) SELECT ?, i, ?, 1, '{"status":"failed"}' FROM n`, keptRuns+5, r.runs().kind, first["deployment_id"])
	check(t, err)
	r.must("POST"+path+"/run", nil)
	ids := r.everyPage("/v1/deployment_runs?order=asc&limit=1000", "id")
	wantText(t, []any{len(ids), ids[0]}, fmt.Sprint([]any{keptRuns + 1, first["id"]}))
}

func TestDeploymentOfARealPlan(t *testing.T) {
	r := newRig(t)
	agent := r.must("POST /v1/agents", object{"name": "reviewer", "model": "claude-sonnet-4-5"})["id"]
	environment := r.must("POST /v1/environments", object{"name": "plain"})["id"]
	vaultID, vault := r.newVault()
	repository := object{"type": "github_repository", "url": "https://github.com/acme/shop", "authorization_token": vaultValue}
	body := deploymentBody(object{"agent": agent, "environment_id": environment, "vault_ids": []string{vaultID}, "resources": []object{repository}})
	d := r.must("POST /v1/deployments", body)
	id := d["id"].(string)
	path := " /v1/deployments/" + id
	stored, err := r.deployments().get(t.Context(), id)
	check(t, err)
	wantText(t, []any{d["agent"].(object)["version"], len(r.vaultSecrets(id)) > 0, strings.Contains(fmt.Sprint(d, stored), vaultValue)}, "[1 true false]")
	r.refused("POST"+path, object{"budget": object{"type": "limit"}}, 400, "budget")

	r.must("POST"+vault+"/archive", nil)
	wantText(t, r.must("POST"+path+"/run", nil)["error"].(object)["type"], "vault_archived_error")
	wantText(t, r.must("POST"+path, object{"name": "renamed"})["status"], "paused")
	r.must("POST"+path, object{"vault_ids": nil})
	r.must("POST"+path+"/unpause", nil)
	r.must(fmt.Sprint("DELETE /v1/environments/", environment), nil)
	r.must("POST"+path+"/run", nil)
	wantText(t, r.must("GET"+path, nil)["paused_reason"].(object)["error"].(object)["type"], "environment_not_found_error")
	r.must("POST"+path+"/archive", nil)
	wantText(t, r.vaultSecrets(id), "[]")
}
