//go:build linux

package setup

import (
	"os"
	"testing"

	"github.com/sbx/sbx/internal/guest/protocol"
)

func TestBrowserLinksGiveWayToTheImagesPrograms(t *testing.T) {
	i := newImage(t, map[string]string{"/usr/bin/sensible-browser": "", "/usr/local/bin/www-browser": "->lynx", protocol.BrowserPath: "stale"})
	expect := func(xdgOpen string) {
		t.Helper()
		i.apply(protocol.Setup{UID: os.Getuid(), GID: os.Getgid()})
		for name, want := range map[string]string{"sbx-open": protocol.BinaryPath, "xdg-open": xdgOpen, "www-browser": "lynx", "sensible-browser": ""} {
			if got, _ := os.Readlink(i.root + "/usr/local/bin/" + name); got != want {
				t.Errorf("%s leads to %q, want %q", name, got, want)
			}
		}
	}
	expect(protocol.BinaryPath)
	i.must(os.WriteFile(i.root+"/usr/bin/xdg-open", nil, 0o755))
	expect("")
}
