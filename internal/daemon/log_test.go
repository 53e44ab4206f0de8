package daemon

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sbx/sbx/internal/home"
	"github.com/sbx/sbx/internal/settings"
)

func TestLogsStayUnderAFixedCap(t *testing.T) {
	h := home.Home{Folder: t.TempDir()}
	for key, value := range map[string]string{settings.DaemonLogMaxSizeMB: "1", settings.DaemonLogMaxBackups: "2"} {
		if _, err := settings.Set(h.SettingsFile(), key, value); err != nil {
			t.Fatal(err)
		}
	}
	d := &daemon{home: h, settings: settings.NewWatcher(h.SettingsFile())}
	defer d.openLog().Close()
	output, line := d.outputLog(&entry{id: "id"}), strings.Repeat("x", 100_000)
	for range 100 {
		d.log.Info(line)
		output("kit", "setup.startup[0]", []string{line})
	}
	// Old files are deleted in the background.
	for deadline := time.Now().Add(time.Minute); len(h.RotatedDaemonLogs()) != 2; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("rotated logs: %v", h.RotatedDaemonLogs())
		}
	}
	for _, path := range append(h.RotatedDaemonLogs(), h.DaemonLog()) {
		if info, err := os.Stat(path); err == nil && info.Size() > 1<<20 {
			t.Errorf("%s has %d bytes", path, info.Size())
		}
	}
	if size := treeSize(h.SandboxFolder("id")); size < outputRotateAt/2 || size > 2*outputRotateAt {
		t.Errorf("a sandbox's output takes %d bytes", size)
	}
}
