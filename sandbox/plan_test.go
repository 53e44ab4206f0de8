package sandbox

import (
	"slices"
	"strings"
	"testing"

	"github.com/sbx/sbx/kit"
)

func TestChooseOwner(t *testing.T) {
	for _, c := range []struct {
		ownership Ownership
		mounts    bool
		hostUID   int
		want      Owner
	}{
		{OwnershipDirect, true, 1234, Owner{OwnerByNumber, 1234, 20}},
		{OwnershipDirect, true, 0, Owner{OwnerByIDMap, 1000, 1000}},
		{OwnershipDirect, false, 1234, Owner{OwnerByNumber, 1000, 1000}},
		{OwnershipRootless, true, 1234, Owner{OwnerByNumber, 0, 0}},
		{OwnershipTranslated, true, 501, Owner{OwnerByNumber, 1000, 1000}},
	} {
		if got := chooseOwner(c.ownership, c.mounts, c.hostUID, 20); got != c.want {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}

func TestEnvironmentLayers(t *testing.T) {
	plan := &kit.Plan{Credentials: []kit.Credential{
		{Service: "my-api", Variable: "MY_KEY", ProxyManaged: true},
		{Service: "other", Variable: "OTHER_KEY"},
		{Service: "github", Variable: "GH_TOKEN", ProxyManaged: true},
		{Service: "login", Variable: "OTHER_KEY", ProxyManaged: true, OAuth: &kit.OAuth{}},
	}}
	for name, value := range map[string]string{
		"HTTPS_PROXY": "http://elsewhere.test", "NO_PROXY": "db.test, localhost", "HOME": "/kit", "PATH": "$HOME/bin:/kit",
		"COLOUR": "kit", "SHAPE": "kit", "JAVA_TOOL_OPTIONS": "-Xmx1g",
	} {
		plan.Variables = append(plan.Variables, kit.Variable{Name: name, Value: value})
	}
	s := &Sandbox{
		config: Config{Plan: plan, Env: []string{"COLOUR=sandbox", "SHAPE=sandbox"}, Image: ImageConfig{Env: []string{"PATH=/image:/kit"}}},
		host:   Host{Injects: func(service string) (bool, error) { return service == "my-api", nil }},
	}
	s.host.Supply = func() (Supply, error) {
		return Supply{SignedIn: []string{"login"}, Variables: map[string]string{"CUSTOM": "stand-in", "HTTPS_PROXY": "stand-in"}}, nil
	}
	env, err := s.environment([]string{"SHAPE=process"})
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		"MY_KEY=proxy-managed", "SBX_CRED_MY_API_MODE=apikey", "SBX_CRED_OTHER_MODE=none", "COLOUR=sandbox", "SHAPE=process",
		"HTTPS_PROXY=http://gateway.docker.internal:3128", "no_proxy=localhost,127.0.0.1,::1,gateway.docker.internal,db.test",
		"PATH=/home/agent/bin:/kit:/image", "SBX_CRED_LOGIN_MODE=oauth", "CUSTOM=stand-in", "GH_TOKEN=gho_sbxproxymanaged000000000000000000000",
		"BROWSER=/usr/local/bin/sbx-open", "CARGO_HTTP_CAINFO=/etc/ssl/certs/ca-certificates.crt",
	} {
		if !slices.Contains(env, want) {
			t.Errorf("no %s in %q", want, env)
		}
	}
	for _, entry := range env {
		if strings.HasPrefix(entry, "HOME=") || strings.HasPrefix(entry, "OTHER_KEY=") ||
			strings.HasPrefix(entry, "JAVA_TOOL_OPTIONS=") && !strings.HasSuffix(entry, " -Xmx1g") {
			t.Errorf("unexpected %s", entry)
		}
	}
}

func TestProfileKeepsTheImagesOwnText(t *testing.T) {
	instructions := kit.Instructions{Content: "Ours.", Mixins: []kit.MixinInstructions{{Kit: "team"}}}
	once := mergeProfile("Theirs.\n", instructions, "/src")
	if !strings.HasPrefix(once, "Theirs.\n\n<!-- sbx:instructions start -->\nOurs.\n") || !strings.Contains(once, "/src/kits-memory/team.md\n<!-- sbx:kits-section end -->") {
		t.Errorf("merged:\n%s", once)
	}
	if twice := mergeProfile(once+"Later.\n", instructions, "/src"); twice != once+"Later.\n" {
		t.Errorf("merged again:\n%s", twice)
	}
}

func TestProfileIsNeverInAHostFolder(t *testing.T) {
	config := Config{Instance: Instance{Mounts: []Mount{{Target: "/src/repo/app"}, {Target: "/src/repo"}}}}
	if got := profileFolder(config); got != "/src" {
		t.Errorf("got %s", got)
	}
}

func TestMountsCannotCoverTheSandboxsOwnFiles(t *testing.T) {
	source := t.TempDir()
	for target, allowed := range map[string]bool{
		"/": false, "/etc": false, "/home": false, "/home/agent": false, "/usr/local": false, "/.sbx/bin": false, "/x/../proc/1": false, "relative": false,
		"/home/agent/project": true, "/etc/nginx": true, "/usr/src/app": true,
	} {
		if _, err := ResolveMounts([]Mount{{Source: source, Target: target}}, nil); (err == nil) != allowed {
			t.Errorf("%s: %v", target, err)
		}
	}
}

func TestOutputLinesKeepABoundedEnd(t *testing.T) {
	output := &outputLines{report: func(Progress) {}}
	for _, chunk := range []string{strings.Repeat("old\n", 500), "sp", "lit\r\n", strings.Repeat("x", 1<<20), "\nend"} {
		_, _ = output.Write([]byte(chunk))
	}
	want := strings.Repeat("old\n", keptLines-3) + "split\n" + strings.Repeat("x", maxLineBytes) + "\nend"
	if got := output.last(); got != want {
		t.Errorf("got %q", got)
	}
}
