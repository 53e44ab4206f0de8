package diagnose

import (
	"cmp"
	"fmt"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/placement"
	"github.com/sbx/sbx/internal/plaintext"
)

const running = "running"

func checkGuests(c *Check, boxes []api.SandboxHealth) {
	answering := 0
	for _, box := range boxes {
		if box.GuestError != nil {
			c.found(Fail, box.GuestError.Next, "%s: %s", box.Name, box.GuestError.Message)
		} else if box.Status == running {
			answering++
		}
	}
	if answering > 0 {
		c.found(Pass, "", "it answers in %s", count(answering, "running sandbox", "running sandboxes"))
	}
}

func checkCapture(c *Check, boxes []api.SandboxHealth) {
	asked := 0
	for _, box := range boxes {
		if box.Status != running || box.GuestError != nil {
			continue
		}
		if asked++; box.Uncaptured != "" {
			c.found(Warn, "on the engine's machine run `sudo modprobe -a nf_tables nft_chain_nat nft_redir`, then stop and start the sandbox; "+
				"a runtime without nftables, such as gVisor, cannot capture",
				"%s: only programs that honour HTTPS_PROXY reach the network (%s)", box.Name, box.Uncaptured)
		}
	}
	if asked == 0 {
		c.found(Skip, "", "only a running sandbox can tell")
	} else if c.Status != Warn {
		c.found(Pass, "", "programs that know no proxy are served in %s", count(asked, "sandbox", "sandboxes"))
	}
}

func checkSecrets(c *Check, health api.SecretHealth) {
	for _, err := range health.Errors {
		c.failed(err, "store it again with `sbx secret set`")
	}
	if health.Read > 0 {
		c.found(Pass, "", "%s can be read from the %s store", count(health.Read, "secret", "secrets"), health.Store)
	} else if len(health.Errors) == 0 {
		c.found(Pass, "", "no value is stored")
	}
	if health.Fetched > 0 {
		c.found(Skip, "", "not tried: %d from a command or a reference", health.Fetched)
	}
}

// checkSandboxes compares the state with the engines, in both directions.
func checkSandboxes(c *Check, health api.Health, engineAnswers bool) {
	for _, box := range health.Sandboxes {
		switch {
		case box.Status == "missing":
			c.found(Fail, fmt.Sprintf("make a new one with `sbx recreate %s`, or forget it with `sbx rm -f %[1]s`", box.Name),
				"%s is in the state, but its engine has no container for it", box.Name)
		case box.Status == "unknown":
			c.found(Fail, fmt.Sprintf("start its engine, or give the sandbox up with `sbx rm -f %s`", box.Name), "%s: %s", box.Name, box.Problem)
		case box.Problem != "":
			c.found(Warn, fmt.Sprintf("clear the cause, then run: sbx stop %s && sbx start %[1]s", box.Name), "%s: %s", box.Name, box.Problem)
		}
	}
	for _, err := range health.EngineErrors {
		c.found(Warn, cmp.Or(err.Next, "run `sbx daemon restart`"), "the daemon cannot search an engine: %s", err.Message)
	}
	for _, name := range health.Unfinished {
		c.found(Warn, "start its engine, then run `sbx daemon restart`", "the removal of %s is not finished", name)
	}
	for _, leftover := range health.Leftovers {
		reportLeftover(c, leftover)
	}
	if c.Status == "" && (engineAnswers || len(health.Sandboxes) > 0) {
		c.found(Pass, "", "state and engine agree on %s", count(len(health.Sandboxes), "sandbox", "sandboxes"))
	}
}

func reportLeftover(c *Check, leftover api.Leftover) {
	filter := plaintext.ShellWords("--filter", "label=sbx.sandbox="+leftover.ID)
	next := fmt.Sprintf("save what you need, then delete what `docker ps -a %s` and `docker volume ls %[1]s` list", filter)
	switch leftover.Backend {
	case placement.Kubernetes:
		next = "save what you need, then run `kubectl delete pods,pvc,networkpolicies -l sbx.sandbox=" + leftover.ID + "`"
	case placement.Local:
		next = "save what you need, then run `sbx reset`, which deletes its files"
	}
	if leftover.Folder != "" {
		next += ", and the folder " + leftover.Folder
	}
	if leftover.Engine == "" {
		c.found(Warn, next, "the state folder has files of a sandbox (%s) that the database does not know", leftover.ID)
		return
	}
	c.found(Warn, next, "%s holds sandbox %s (%s), which the database does not know", leftover.Engine, leftover.Name, leftover.ID)
}
