//go:build linux

package setup

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/guest/account"
	"github.com/sbx/sbx/internal/guest/protocol"
)

func imageWithUsers(t *testing.T) image {
	requireRoot(t)
	return newImage(t, map[string]string{
		"/etc/passwd": "root:x:0:0::/root:/bin/sh\nnode:x:900:900::/home/node:/bin/sh\n", "/etc/group": "root:x:0:\nsudo:x:27:\nnode:x:900:\n",
		"/etc/shadow": "", "/usr/bin/sudo": "", "/home/agent/.rc": "", "/home/agent/host/file": "", "/home/agent/work/file": "", "/home/agent/link": "->host/file",
	})
}

func withAccounts(accounts protocol.Accounts) protocol.Setup {
	return protocol.Setup{UID: 1000, GID: 1000, Workspace: "/home/agent/work", Mounts: []string{"/home/agent/host"}, Accounts: accounts}
}

func TestUsersAndGroups(t *testing.T) {
	i := imageWithUsers(t)
	i.apply(withAccounts(protocol.Accounts{
		Groups: []protocol.Account{{Name: "free"}, {Name: "team", ID: 20000}},
		Users:  []protocol.Account{{Name: "ann", Groups: []string{"team", "team"}}, {Name: "bob", ID: 20000}, {Name: "node", ID: 5, Groups: []string{"team"}}},
	}))
	for path, want := range map[string]string{
		"/etc/passwd": "bob:x:20000:20002::/home/bob:/bin/sh\nann:x:20001:20003::/home/ann:/bin/sh\n",
		"/etc/group":  "agent:x:1000:\nteam:x:20000:node,ann\nfree:x:20001:\nbob:x:20002:\nann:x:20003:\n",
		"/etc/shadow": "bob:*:::::::\nann:*:::::::\n",
	} {
		if got := i.read(path); !strings.HasSuffix(got, want) {
			t.Errorf("%s is %q", path, got)
		}
	}
	i.expectOwners(map[string]string{"/home/ann": "20001:20003 7", "/home/agent/.rc": "1000:1000 644"})
}

func TestRunAsSharesTheHomeButNotSudo(t *testing.T) {
	for _, accounts := range []protocol.Accounts{{RunAs: "ann", Users: []protocol.Account{{Name: "ann"}}}, {RunAs: "node"}} {
		i := imageWithUsers(t)
		i.must(os.Chown(i.root+"/home/agent/host/file", 1000, 1000))
		i.must(Apply(i.root, "", withAccounts(accounts)))
		i.apply(withAccounts(accounts))
		user, err := account.Lookup(i.root, accounts.RunAs)
		if err != nil || !slices.Equal(user.Groups, []int{user.GID, 1000}) {
			t.Errorf("%+v, %v", user, err)
		}
		i.expectOwners(map[string]string{
			"/home/agent": "1000:1000 775", "/home/agent/.rc": "1000:1000 664", "/home/agent/work": "1000:1000 775",
			"/home/agent/work/file": "1000:1000 644", "/home/agent/host/file": "1000:1000 644",
		})
		rules := i.read("/etc/sudoers.d/zz-sbx")
		for rule := range strings.Lines(rules) {
			if !strings.HasPrefix(rule, "agent ") && !strings.HasPrefix(rule, "Defaults") && !strings.HasPrefix(rule, "# ") {
				t.Errorf("sudo has the rule %q", rule)
			}
		}
	}
}

func TestImpossibleAccountsAddNobody(t *testing.T) {
	for want, user := range map[string]protocol.Account{
		"900, which node has":   {Name: "ann", ID: 900},
		"1000, which agent has": {Name: "ann", ID: 1000},
		"the group missing":     {Name: "ann", Groups: []string{"missing"}},
		"cannot be the name":    {Name: "ann:x:0:0"},
	} {
		i := imageWithUsers(t)
		err := Apply(i.root, "", withAccounts(protocol.Accounts{Users: []protocol.Account{user}}))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(i.read("/etc/passwd")+i.read("/etc/group"), "ann") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestInterruptedAccountIsFinishedByTheNextSetup(t *testing.T) {
	i := imageWithUsers(t)
	wanted := withAccounts(protocol.Accounts{Users: []protocol.Account{{Name: "ann"}}})
	i.must(os.Symlink("missing", i.root+"/home/ann"))
	if Apply(i.root, "", wanted) == nil {
		t.Fatal("a home was made through a dangling link")
	}
	i.must(os.Remove(i.root + "/home/ann"))
	i.apply(wanted)
	i.expectOwners(map[string]string{"/home/ann": "20000:20000"})
}
