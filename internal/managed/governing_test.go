package managed

import (
	"context"
	"testing"
	"time"

	"github.com/sbx/sbx/internal/commandrule"
	"github.com/sbx/sbx/internal/session"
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

// strictGovernor denies every command.
type strictGovernor struct{}

func (strictGovernor) CommandRules(string) commandrule.Set {
	return commandrule.Set{DenyUnmatched: true}
}
func (strictGovernor) ToolCalled(string, string, session.Event)                    {}
func (strictGovernor) ToolAnswered(context.Context, string, string, session.Input) {}

func TestTurnSaysThatItsAgentCannotKeepCommandRules(t *testing.T) {
	r := newSessionRig(t, func(host *Host) { host.Governor = strictGovernor{} })
	_, path := r.begin(nil)
	r.send(path, userMessage("hello"))
	r.awaitEvent(path, "the command rules do not bind this turn")
}
