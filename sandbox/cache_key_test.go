package sandbox

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/sbx/sbx/kit"
)

type keyInputs struct {
	Config
	host  Host
	rules string
}

func TestInstallKey(t *testing.T) {
	folder := t.TempDir()
	keyAfter := func(changes ...func(*keyInputs)) string {
		t.Helper()
		in := keyInputs{
			Config: Config{
				Plan: &kit.Plan{
					Kits: []kit.Info{{Name: "tool"}}, Install: []kit.InstallStep{{Command: "gh auth status --hostname x"}},
					Credentials: []kit.Credential{{Service: "github"}}, WorkspaceFiles: []kit.File{{Path: "kits/file"}},
				},
				Instance: Instance{ID: "1", Name: "one", Mounts: []Mount{{Source: folder, Target: "/work"}}},
			},
			host: Host{Certificates: func() ([]byte, error) { return nil, nil }, Injects: func(string) (bool, error) { return false, nil }},
		}
		for _, change := range changes {
			change(&in)
		}
		names, err := topNames(in.Config)
		if err != nil {
			t.Fatal(err)
		}
		key, err := installKey(in.Config, in.host, in.rules, names)
		if err != nil {
			t.Fatal(err)
		}
		return key
	}
	supply := func(supply Supply) func(*keyInputs) {
		return func(in *keyInputs) { in.host.Supply = func() (Supply, error) { return supply, nil } }
	}
	plain := keyAfter()
	seen := map[string]string{plain: "nothing"}
	for part, change := range map[string]func(*keyInputs){
		"image":       func(in *keyInputs) { in.Instance.Image = "sha256:2" },
		"kit":         func(in *keyInputs) { in.Plan.Kits[0].Digest = "sha256:2" },
		"argument":    func(in *keyInputs) { in.Plan.Kits[0].Args = map[string]string{"version": "2"} },
		"step":        func(in *keyInputs) { in.Plan.Install[0].User = "agent" },
		"variable":    func(in *keyInputs) { in.Env = []string{"A=1"} },
		"API key":     func(in *keyInputs) { in.host.Injects = func(string) (bool, error) { return true, nil } },
		"sign-in":     supply(Supply{SignedIn: []string{"github"}}),
		"placeholder": supply(Supply{Variables: map[string]string{"TOKEN": "x"}}),
		"owner":       func(in *keyInputs) { in.Owner.UID = 501 },
		"workspace":   func(in *keyInputs) { in.Instance.Mounts[0].Target = "/other" },
		"read-only":   func(in *keyInputs) { in.Instance.Mounts[0].ReadOnly = true },
		"volume":      func(in *keyInputs) { in.Instance.Volumes = []Volume{{Path: "/data"}} },
		"hidden path": func(in *keyInputs) { in.Shield.Hidden = []string{"/work/.env"} },
		"limits":      func(in *keyInputs) { in.Instance.Resources.CPUs = 1 },
		"runtime":     func(in *keyInputs) { in.Instance.Runtime = "runsc" },
		"proxy's CA":  func(in *keyInputs) { in.host.ProxyCA = []byte("x") },
		"host's CAs":  func(in *keyInputs) { in.host.Certificates = func() ([]byte, error) { return []byte("x"), nil } },
		"git name":    func(in *keyInputs) { in.Git.Name = "A" },
		"git e-mail":  func(in *keyInputs) { in.Git.Email = "a@example.com" },
		"rules":       func(in *keyInputs) { in.rules = "deny" },
	} {
		key := keyAfter(change)
		if other, taken := seen[key]; taken {
			t.Errorf("changing %s and %s gives one key", part, other)
		}
		seen[key] = part
	}

	another := func(in *keyInputs) {
		in.Instance.ID, in.Instance.Name, in.Instance.SocketFolder, in.Git.Base = "2", "two", "/2", "abc"
	}
	if keyAfter(another) != plain {
		t.Error("a second sandbox has another key")
	}
	for _, command := range []string{"echo $SANDBOX_NAME", "hostname", "cat /etc/hostname", "uname -n"} {
		reads := func(in *keyInputs) { in.Plan.Install[0].Command = command }
		if keyAfter(reads) == keyAfter(reads, another) {
			t.Errorf("the name is not in the key of %q", command)
		}
	}
	for _, name := range []string{"kits", "package.json"} {
		if err := os.Mkdir(filepath.Join(folder, name), 0o755); err != nil {
			t.Fatal(err)
		}
		if changed := keyAfter() != plain; changed != (name != "kits") {
			t.Errorf("with %s in the workspace, the key changed: %v", name, changed)
		}
	}
}
