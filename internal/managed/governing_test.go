package managed

import (
	"testing"
	"time"
)

func TestHaltedRunFailsAndIsNotRetried(t *testing.T) {
	r := newDeploymentRig(t)
	r.must("POST"+r.deploy(object{"retries": 2})+"/run", nil)
	run := r.wantRuns("running[running]")
	_, err := r.Halt(t.Context(), "stop")
	check(t, err)
	r.endTurn(run, "") // as after an interrupt
	r.wantRuns("running[failed]")
	r.advance(time.Minute)
	wantText(t, r.wantRuns("failed[failed]").Attempts[0].Failure, "the stop button was pressed")
}
