// Package home names the one folder that holds sbx's state, and the files in it.
package home

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/sbx/sbx/internal/hint"
)

const (
	bindingsName  = "credentials.yaml"
	chooseAnother = "set SBX_HOME to a folder for sbx alone, such as $HOME/.sbx"
)

// Home is where one daemon keeps everything. Two homes share nothing.
type Home struct {
	// Folder is the absolute path of the state folder.
	Folder string
	// BindingsFile records which credentials the user has approved for which domains.
	BindingsFile string
}

// Locate finds the home from SBX_HOME, or else the platform's conventions. It
// touches no file.
func Locate(getenv func(string) string) (Home, error) { return locate(getenv, runtime.GOOS) }

func locate(getenv func(string) string, goos string) (Home, error) {
	if folder := getenv("SBX_HOME"); folder != "" {
		folder, err := filepath.Abs(folder)
		if err != nil {
			return Home{}, hint.With(fmt.Errorf("resolve SBX_HOME: %w", err), "set SBX_HOME to an absolute path")
		}
		return Home{Folder: folder, BindingsFile: filepath.Join(folder, bindingsName)}, nil
	}
	// The XDG specification says to ignore a relative path.
	base := func(variable, underHome string) string {
		if folder := getenv(variable); filepath.IsAbs(folder) {
			return folder
		}
		return filepath.Join(getenv("HOME"), underHome)
	}
	state, config := base("XDG_STATE_HOME", ".local/state"), base("XDG_CONFIG_HOME", ".config")
	if goos == "darwin" {
		state = filepath.Join(getenv("HOME"), "Library/Application Support")
	}
	if !filepath.IsAbs(state) || !filepath.IsAbs(config) {
		return Home{}, hint.With(errors.New("sbx has no place for its state: HOME is not set to an absolute path"), "set HOME or SBX_HOME")
	}
	return Home{Folder: filepath.Join(state, "sbx"), BindingsFile: filepath.Join(config, "sbx", bindingsName)}, nil
}

// Ensure creates the folder, or tightens it, so that only its owner can enter.
// It refuses a folder that is not sbx's to make private, or is a newer release's.
// The folders inside are created by those who use them.
func (h Home) Ensure() error {
	if err := os.MkdirAll(h.Folder, 0o700); err != nil {
		return hint.With(fmt.Errorf("create the state folder %s: %w", h.Folder, err), chooseAnother)
	}
	info, err := os.Stat(h.Folder)
	if err != nil {
		return hint.With(err, chooseAnother)
	}
	if reason := unfit(info, os.Geteuid()); reason != "" {
		return hint.With(fmt.Errorf("sbx cannot keep its state in %s: %s", h.Folder, reason), chooseAnother)
	}
	if err := h.checkLayout(); err != nil {
		return err
	}
	if info.Mode().Perm() != 0o700 {
		if err := os.Chmod(h.Folder, 0o700); err != nil {
			return hint.With(fmt.Errorf("make the state folder private: %w", err), chooseAnother)
		}
	}
	return nil
}

func unfit(folder os.FileInfo, uid int) string {
	is := func(path string) bool {
		other, err := os.Stat(path)
		return err == nil && os.SameFile(folder, other)
	}
	owner, known := folder.Sys().(*syscall.Stat_t)
	switch {
	case is("/"):
		return "it is the root of the file system"
	case is(os.Getenv("HOME")):
		return "it is your home directory"
	case folder.Mode()&os.ModeSticky != 0:
		return "it is a folder that all users share"
	case known && int(owner.Uid) != uid:
		return fmt.Sprintf("it belongs to another user (UID %d)", owner.Uid)
	}
	return ""
}

func (h Home) path(name string) string { return filepath.Join(h.Folder, name) }

// DaemonSocket is where the daemon serves its API.
func (h Home) DaemonSocket() string { return h.path("daemon.sock") }

// KubernetesSocket is where the daemon's helper for clusters listens.
func (h Home) KubernetesSocket() string { return h.path("kubernetes.sock") }

// DaemonLock is held by the running daemon.
func (h Home) DaemonLock() string { return h.path("daemon.lock") }

// StartLock is held by a command while it starts the daemon.
func (h Home) StartLock() string { return h.path("start.lock") }

// DaemonLog is the daemon's own log.
func (h Home) DaemonLog() string { return h.path("daemon.log") }

// StateDatabase holds sandboxes and rules.
func (h Home) StateDatabase() string { return h.path("state.db") }

// EgressDatabase holds the egress log.
func (h Home) EgressDatabase() string { return h.path("audit.db") }

// TimelineFolder holds the audit timeline.
func (h Home) TimelineFolder() string { return h.path("timeline") }

// IDFile holds a copy of the ID that marks this home's containers.
func (h Home) IDFile() string { return h.path("home-id") }

// Reserve takes up room that the daemon frees when the disk is full.
func (h Home) Reserve() string { return h.path("reserve") }

// SettingsFile holds what `sbx settings set` stores.
func (h Home) SettingsFile() string { return h.path("settings.json") }

// SecretsFolder holds the index of secrets and, without a keyring, their encrypted values.
func (h Home) SecretsFolder() string { return h.path("secrets") }

// CacheFolder holds what sbx can fetch or build again.
func (h Home) CacheFolder() string { return h.path("cache") }

// TempFolder holds files of operations in progress.
func (h Home) TempFolder() string { return h.path("tmp") }

// BackupFolder holds copies made before state is changed or removed.
func (h Home) BackupFolder() string { return h.path("backups") }

// LocalFolder holds the local back end's images and sandboxes.
func (h Home) LocalFolder() string { return h.path("local") }

// SnapshotsFolder holds the snapshots, and the chunks that they share.
func (h Home) SnapshotsFolder() string { return h.path("snapshots") }

// ArtifactsFolder holds what sandboxes have published.
func (h Home) ArtifactsFolder() string { return h.path("artifacts") }

// MemoryDatabase holds the memory stores.
func (h Home) MemoryDatabase() string { return h.path("memory.db") }

// UsageDatabase holds the tokens and run time of sandboxes.
func (h Home) UsageDatabase() string { return h.path("usage.db") }

// AgentsFolder holds the agents, sessions, schedules and files of the API.
func (h Home) AgentsFolder() string { return h.path("agents") }

// MCPServersFile lists the registered MCP servers.
func (h Home) MCPServersFile() string { return h.path("mcp-servers.json") }

// EnvironmentsFolder records which plans of environments the user has approved.
func (h Home) EnvironmentsFolder() string { return h.path("environments") }

// SandboxFolder holds one sandbox's host-side files. The ID is one that sbx made.
func (h Home) SandboxFolder(id string) string { return filepath.Join(h.Folder, "sandboxes", id) }
