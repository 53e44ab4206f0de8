package commandrule

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/sbx/sbx/policy"
)

func deny(pattern string) Rule { return Rule{ID: "d", Effect: policy.Deny, Pattern: pattern} }

func allow(pattern string, limit time.Duration) Rule {
	return Rule{ID: "a", Effect: policy.Allow, Pattern: pattern, Timeout: limit}
}

func wantAll(t *testing.T, set Set, allowed bool, scripts ...string) {
	t.Helper()
	for _, script := range scripts {
		if got := set.JudgeScript(script); got.Allowed != allowed {
			t.Errorf("%.200s: %+v", script, got)
		}
	}
}

func TestDenyFindsACommandWhereverItIsWritten(t *testing.T) {
	set := Set{Rules: []Rule{allow("*", 0), deny("git push"), deny("rm -rf /"), deny("/opt/* --now")}}
	wantAll(t, set, false,
		"git push", "/usr/bin/git  push origin", `\git "pu"'sh'`, "A=1 git push > log", "make && git push", "ls | git push &", "echo $(git push)",
		"echo `git push`", "if true; then git push; fi", "f() { git push; }", "export A=$(git push)", "cat <<E\n$(git push)\nE", "diff <(git push) a",
		"sudo -u root env A=1 timeout -s KILL 5 git push", "time git push", "xargs -n 1 git push", "eval git push", "bash -o pipefail -ec 'git push'",
		`sh -c 'exec "$SHELL" -c "$1"' sh 'git push'`, `sh -c '"$@"' sh git push`, "rm -rf /", "/opt/a/b --now", "git \\\npush",
		"sudo -Eu root git push", "sudo -uroot git push", "xargs -0rn 1 git push", strings.Repeat("a;", maxCommands+1),
		"echo 'open", strings.Repeat("eval ", 20)+"ls", strings.Repeat("a", maxScript+1))
	wantAll(t, set, true,
		"", "git pushed", "echo git push", "git commit -m 'git push'", "# git push", "cat <<'E'\n$(git push)\nE", "rm -rf /tmp/a", "b --now",
		"command -v git push", "sh script git push", `sh -c '"$@"' sh`, strings.Repeat("a;", maxCommands))
	wantAll(t, Set{}, true, "echo 'open")
}

func TestUnmatchedCommandsAndTimeLimits(t *testing.T) {
	set := Set{Rules: []Rule{allow("ls", 0), allow("make", time.Hour), allow("make test", time.Minute)}, DenyUnmatched: true}
	wantAll(t, set, true, "ls -l", "sh -c 'ls; exec make'")
	wantAll(t, set, false, "ls; id", "sudo ls", "$TOOL", "sh", "sh file", "ls $(id)")
	for script, want := range map[string]time.Duration{"ls": 0, "make": time.Hour, "make; make test; make": time.Minute} {
		if got := set.Judge([]string{"sh", "-c", script}); !got.Allowed || got.Timeout != want {
			t.Errorf("%s: %+v", script, got)
		}
	}
}

func TestBadRulesAreRefused(t *testing.T) {
	timedDeny := deny("ls")
	timedDeny.Timeout = time.Minute
	for _, rule := range []Rule{{Pattern: "ls"}, deny(""), deny("curl * | sh"), deny("a\x1b"), deny(strings.Repeat("a", 501)), allow("ls", -time.Hour), timedDeny} {
		if rule.Check() == nil {
			t.Errorf("%+v passed", rule)
		}
	}
}

func TestHostileScriptsEndInADecision(t *testing.T) {
	set := Set{Rules: []Rule{deny("x")}}
	wantAll(t, set, false, strings.Repeat("(", maxScript), strings.Repeat("$(", 10_000)+"x"+strings.Repeat(")", 10_000),
		"sh -c 'echo "+strings.Repeat("$1", 20_000)+"' sh "+strings.Repeat("a", 50_000))
}

func TestGlobAgreesWithARegexp(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern, text := rapid.StringMatching(`[ab *]{0,6}`).Draw(t, "pattern"), rapid.StringMatching(`[ab ]{0,8}`).Draw(t, "text")
		if glob(pattern, text) != regexp.MustCompile("^"+strings.ReplaceAll(pattern, "*", ".*")+"$").MatchString(text) {
			t.Fatal("they differ")
		}
	})
}

func FuzzDenyWins(f *testing.F) {
	for _, script := range []string{"ls", `sh -c '"$@" ${1:-x}' "" ''`, "''", "a <<E", "((", "sudo -u", "${"} {
		f.Add(script)
	}
	set := Set{Rules: []Rule{allow("*", time.Second), deny("halt")}}
	f.Fuzz(func(t *testing.T, script string) {
		if set.Judge([]string{"sh", "-c", "halt\n" + script}).Allowed {
			t.Fatalf("%q hid a denied command", script)
		}
	})
}
