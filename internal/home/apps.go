package home

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/sbx/sbx/internal/hint"
)

// AppsFolder holds the homes that --app-name chooses.
func (h Home) AppsFolder() string { return h.path("apps") }

// AppFolder returns the state folder for an --app-name, which is a home of its own.
func (h Home) AppFolder(name string) (string, error) {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."
	if name == "" || len(name) > 64 || name[0] == '.' || strings.Trim(name, allowed) != "" {
		return "", hint.With(fmt.Errorf("%.80q is not a name for an app", name), "use up to 64 letters, digits, -, _ and inner dots")
	}
	return filepath.Join(h.AppsFolder(), name), nil
}

// RotatedDaemonLogs lists what [Home.DaemonLog] has been before, oldest first.
func (h Home) RotatedDaemonLogs() (paths []string) {
	entries, _ := os.ReadDir(h.Folder) // sorted, and so by the time in each name
	for _, entry := range entries {
		if rotated, _ := filepath.Match("daemon-????-??-??T*.log", entry.Name()); rotated {
			paths = append(paths, h.path(entry.Name()))
		}
	}
	return paths
}
