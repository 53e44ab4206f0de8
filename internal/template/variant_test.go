package template

import (
	"archive/zip"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/hint"
)

func TestVariantsReachOnlyTheirSource(t *testing.T) {
	host := HostConfig{NPMRegistry: "https://npm.example.test/"}
	for name, want := range map[string][]string{
		"codex": {"npm.example.test:443"}, "copilot": {"npm.example.test:443"}, "droid": {"npm.example.test:443"},
		"gemini": {"npm.example.test:443"}, "opencode": {"npm.example.test:443"},
		"cursor-agent": {"cursor.com:443", "downloads.cursor.com:443"},
		"devin":        {"cli.devin.ai:443", "static.devin.ai:443"},
		"kiro":         {"cli.kiro.dev:443", "prod.download.cli.kiro.dev:443"},
	} {
		found, known := findVariant(name)
		if allow, _ := found.access(host); !known || !slices.Equal(allow, want) {
			t.Errorf("%s (known: %v) allows %q", name, known, allow)
		}
	}
}

func TestDockerAgentIsOnlyPulled(t *testing.T) {
	w := &world{folder: t.TempDir()}
	_, err := w.resolve(t.Context(), Request{Image: "docker/sandbox-templates:docker-agent", Source: SourceLocal})
	if err == nil || !strings.Contains(err.Error(), "cannot be built locally") || !strings.Contains(hint.Of(err), "to pull it") {
		t.Errorf("got %v", err)
	}
}

// The stand-in does what makers' installers do: it unpacks a ZIP, and then fails to sign in.
func TestInstallerMustLeaveAWorkingAgent(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/install":
			fmt.Fprint(w, "set -e; curl -fso agent.zip http://"+r.Host+"/agent.zip; unzip -q agent.zip -d ~/.local; exit 1")
		case "/idle":
			fmt.Fprint(w, "true")
		case "/agent.zip":
			archive, header := zip.NewWriter(w), &zip.FileHeader{Name: "bin/acme-agent"}
			header.SetMode(0o755)
			program, _ := archive.CreateHeader(header)
			fmt.Fprint(program, "#!/bin/sh\necho acme 1.0\n")
			archive.Close()
		default:
			http.NotFound(w, r)
		}
	}))
	defer server.Close()
	for path, works := range map[string]bool{"/install": true, "/idle": false, "/missing": false} {
		step := variant{binary: "acme-agent", installer: server.URL + path}.steps()[0]
		command := exec.CommandContext(t.Context(), "sh", "-c", step.Script)
		command.Env = []string{"HOME=" + t.TempDir(), "PATH=" + os.Getenv("PATH")}
		if output, err := command.CombinedOutput(); (err == nil) != works || strings.Contains(string(output), "acme 1.0") != works {
			t.Errorf("%s: %v: %s", path, err, output)
		}
	}
}
