package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/sharedhost"
)

// reach is what a command does while SBX_HOST is set.
type reach int

const (
	reachUnknown reach = iota // it is refused, until someone decides
	reachServer               // it acts on the shared daemon
	reachHere                 // it needs no daemon
	reachOwner                // only the owner may, on the server
	reachMount                // it would need this machine's folders there
)

// reaches is by path below sbx. A group's entry covers its commands, unless they have their own.
func reaches() map[string]reach {
	all := map[string]reach{}
	for how, paths := range map[reach]string{
		reachServer: "apply,artifact,audit,budget,chat,cp,create,deployment,diff,env,events,exec,fork,git-upload-pack,inspect,kit add,kit outdated,logs,ls," +
			"mcp inspect,mcp ls,memory,policy,port,ports,prune,recreate,rm,run,session,snapshot,ssh proxy,start,stop,ttl,tui,usage",
		reachHere:  "attach,completion,env schema,help,init,kit,move,org,schedule,setup personal,setup ssh,ssh,version,volume," + cobra.ShellCompRequestCmd,
		reachOwner: "api-key,console,daemon,df,diagnose,login,logout,mcp,policy init,policy reset,reset,save,secret,serve,settings,setup,skills,sync,template",
		reachMount: "mount,umount",
	} {
		for path := range strings.SplitSeq(paths, ",") {
			all[path] = how
		}
	}
	return all
}

func reachOf(cmd *cobra.Command) reach {
	if !cmd.HasParent() {
		return reachHere // help, or the dashboard, whose first request finds the server
	}
	if cache, _ := cmd.Flags().GetBool("cache"); cache && cmd.Name() == "prune" {
		return reachOwner
	}
	for all := reaches(); cmd.HasParent(); cmd = cmd.Parent() {
		if how := all[strings.TrimPrefix(cmd.CommandPath(), "sbx ")]; how != reachUnknown {
			return how
		}
	}
	return reachUnknown
}

// checkReach comes before every command, so that none acts on this machine while seeming to act on the server.
func (a *app) checkReach(cmd *cobra.Command, _ []string) error {
	if err := a.checkPinnedHost(); err != nil || !isShared() {
		return err
	}
	switch reachOf(cmd) {
	case reachHere:
		return nil
	case reachServer:
		_, err := a.sharedHost()
		return err
	case reachMount:
		return hint.With(fmt.Errorf("`%s` cannot share a folder of this machine with the daemon that %s names", cmd.CommandPath(), sharedhost.Variable), "move files in and out with `sbx cp`")
	default:
		what := cmd.CommandPath()
		if cmd.Name() == "prune" {
			what += " --cache"
		}
		return hint.With(fmt.Errorf("`%s` does not act on the shared daemon that %s names", what, sharedhost.Variable),
			onTheServer+"; for this machine, run: %s= %s", sharedhost.Variable, what)
	}
}
