package sshconfig

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func block() Block {
	return Block{Alias: DefaultAlias, Program: "/opt/my tools/sbx", Env: []string{"SBX_HOME=/home/zoé's state"}}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// resolved is what the real ssh makes of a configuration.
func resolved(t *testing.T, config, host string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config")
	must(t, os.WriteFile(path, []byte(config), 0o600))
	output, err := exec.Command("ssh", "-G", "-T", "-F", path, host).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return string(output)
}

func TestOtherHostsKeepTheirOptionsAndSandboxesLoseTheForwards(t *testing.T) {
	const own = "ForwardAgent yes\nUser me\n\nHost work\n  Port 2222\nHost *\n  ForwardX11 yes"
	for name, config := range map[string]string{"plain": own, "CRLF": strings.ReplaceAll(own, "\n", "\r\n"), "BOM": "\ufeff" + own} {
		merged, err := block().Merge(config)
		must(t, err)
		if resolved(t, merged, "work") != resolved(t, own, "work") {
			t.Errorf("%s: another host's options changed:\n%s", name, merged)
		}
		options := resolved(t, merged, "box.sbx")
		for _, want := range []string{"forwardagent no\n", "forwardx11 no\n", "user agent\n", "'/opt/my tools/sbx' ssh proxy %n\n"} {
			if !strings.Contains(options, want) {
				t.Errorf("%s: no %q in:\n%s", name, want, options)
			}
		}
	}
}

func TestMergeLosesNothingAndRepeatsItself(t *testing.T) {
	line := rapid.SampledFrom([]string{"Host *\n", "Host a\r\n", "  User me\n", "\n", "# é", "Match all\n", "ForwardAgent yes"})
	rapid.Check(t, func(t *rapid.T) {
		config := strings.Join(rapid.SliceOf(line).Draw(t, "lines"), "")
		once, err := block().Merge(config)
		twice, _ := block().Merge(once)
		if err != nil || !strings.HasSuffix(once, config) || twice != once {
			t.Fatalf("%v\nonce: %q\ntwice: %q", err, once, twice)
		}
	})
}

func TestMovingSbxKeepsWhatTheUserAddedToTheBlock(t *testing.T) {
	first, err := block().Merge("Host work\n")
	must(t, err)
	edited := "# mine\n" + strings.Replace(first, "Host *\n", "    LocalForward 80 localhost:80\nHost other\n    User me\nHost *\n", 1)
	moved := block()
	moved.Program = "/bin/sbx"
	got, err := moved.Merge(edited)
	if want := strings.ReplaceAll(edited, "'/opt/my tools/sbx'", "/bin/sbx"); err != nil || got != want {
		t.Errorf("%v: got\n%s\nwant\n%s", err, got, want)
	}
}

func TestInstallKeepsALinkAndRefusesADamagedFile(t *testing.T) {
	folder := t.TempDir()
	link, target := filepath.Join(folder, "config"), filepath.Join(folder, "dotfile")
	must(t, os.Symlink(target, link))
	for _, damaged := range []string{"# BEGIN sbx *.sbx\nHost work\n", "\xff\xfeH\x00o\x00"} {
		must(t, os.WriteFile(target, []byte(damaged), 0o600))
		_, err := block().Install(link)
		if now, _ := os.ReadFile(target); err == nil || string(now) != damaged {
			t.Errorf("%q became %q: %v", damaged, now, err)
		}
	}
	must(t, os.WriteFile(target, nil, 0o600))
	must(t, os.Chmod(target, 0o640))
	for _, want := range []bool{true, false} {
		if changed, err := block().Install(link); err != nil || changed != want {
			t.Errorf("changed is %v: %v", changed, err)
		}
	}
	if info, err := os.Lstat(target); err != nil || info.Size() == 0 || info.Mode() != 0o640 {
		t.Errorf("the link's target is %v: %v", info, err)
	}
}

func TestAliases(t *testing.T) {
	for _, bad := range []string{"", "*", "box", "*.*", "* x", "-*", "*.sbx\nHost"} {
		if CheckAlias(bad) == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
	for _, c := range [][3]string{{"*.sbx", "a.b.sbx", "a.b"}, {"box-*", "box-A", "A"}, {"*.sbx", "plain", "plain"}, {"a*a", "a", "a"}} {
		if got := SandboxName(c[0], c[1]); got != c[2] {
			t.Errorf("%q: got %q", c, got)
		}
	}
}
