package hostremote

import (
	"os"
	"os/exec"
	"path/filepath"

	"github.com/sbx/sbx/internal/home"
	"github.com/sbx/sbx/internal/plaintext"
)

// Command is a shell command that reaches a home's own daemon from any environment.
func Command(h home.Home) string {
	words := []string{"env", "SBX_HOST=", "SBX_HOME=" + h.Folder}
	if filepath.Dir(h.BindingsFile) != h.Folder { // SBX_HOME would move the bindings
		words = []string{"env", "SBX_HOST=", "SBX_HOME="}
		for _, name := range []string{"HOME", "XDG_STATE_HOME", "XDG_CONFIG_HOME"} {
			words = append(words, name+"="+os.Getenv(name))
		}
	}
	return plaintext.ShellWords(append(words, ownPath())...)
}

// SharedCommand is [Command] for a shared daemon, which the NAME=value entry pin names.
func SharedCommand(pin string) string { return plaintext.ShellWords("env", pin, ownPath()) }

// ownPath prefers the name on PATH, which outlasts a package manager's upgrades.
func ownPath() string {
	self, err := os.Executable()
	if err != nil {
		return "sbx"
	}
	if named, err := exec.LookPath("sbx"); err == nil {
		if resolved, err := filepath.EvalSymlinks(named); err == nil && resolved == self {
			return named
		}
	}
	return self
}
