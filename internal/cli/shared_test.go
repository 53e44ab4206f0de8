package cli

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/interrupt"
)

func allCommands(cmd *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{cmd}
	for _, child := range cmd.Commands() {
		all = append(all, allCommands(child)...)
	}
	return all
}

// TestEveryCommandKeepsToTheSharedDaemonOrSaysWhyNot runs the examples in the help against a server that refuses all.
func TestEveryCommandKeepsToTheSharedDaemonOrSaysWhyNot(t *testing.T) {
	var mu sync.Mutex
	var heard bytes.Buffer
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		_ = r.Write(&heard)
		api.WriteRefusal(w, http.StatusForbidden, &api.Error{Code: api.CodeForbidden, Message: "the server has spoken"})
	}))
	defer server.Close()
	state := filepath.Join(t.TempDir(), "state")
	t.Chdir(t.TempDir())
	for name, value := range map[string]string{
		"SBX_HOST": server.URL, "SBX_API_KEY": "the-key-of-this-test", "SBX_HOME": state, "HOME": filepath.Join(t.TempDir(), "PRIVATE"), "SSH_AUTH_SOCK": "/PRIVATE",
		"DOCKER_HOST": "unix:///PRIVATE", "DOCKER_CONFIG": "/PRIVATE", "KUBECONFIG": "/PRIVATE", "HTTPS_PROXY": "http://me:PRIVATE@" + server.Listener.Addr().String(),
	} {
		t.Setenv(name, value)
	}
	run := func(arguments ...string) (stderr, requests string) {
		var said bytes.Buffer
		(&app{stdin: strings.NewReader(""), stdout: io.Discard, stderr: &said, signals: new(interrupt.Router)}).execute(t.Context(), arguments)
		mu.Lock()
		defer mu.Unlock()
		defer heard.Reset()
		if requests = heard.String(); strings.Contains(requests, "PRIVATE") || strings.Contains(requests, url.QueryEscape(state)) {
			t.Errorf("sbx %s told the server of this shell:\n%s", arguments, requests)
		}
		return said.String(), requests
	}
	refused, served := 0, 0
	for _, cmd := range allCommands(Commands()) {
		how := reachOf(cmd)
		if how == reachUnknown {
			t.Errorf("%s is missing from reaches", cmd.CommandPath())
		}
		for _, call := range sbxCalls(cmd.Example) {
			// Some examples name a kit or a snapshot elsewhere, which is fetched first.
			line := strings.Join(call, " ")
			if path, _ := parseOnly(call); path != cmd.CommandPath() || how == reachHere || how == reachServer && (strings.Contains(line, ".com") || strings.Contains(line, "://") || strings.Contains(line, ".io/")) {
				continue
			}
			switch said, requests := run(call...); {
			case how == reachServer && requests != "":
				served++
			case how == reachServer: // it wants a file, or a terminal
			case requests != "" || strings.Count(said, "\n") != 2 || !strings.Contains(said, "SBX_HOST") || !strings.Contains(said, "`"+cmd.CommandPath()) || how == reachOwner && !strings.Contains(said, "kubectl exec"):
				t.Errorf("sbx %s said %q, and sent %q", line, said, requests)
			default:
				refused++
			}
		}
	}
	if refused < 50 || served < 80 {
		t.Errorf("only %d examples were refused, and %d served", refused, served)
	}
	if _, requests := run("create", "shell", "--name", "a", "--dry-run"); requests != "" {
		t.Errorf("a dry run sent %s", requests)
	}
	for _, name := range []string{"start.lock", "state.db", "settings.json", "secrets"} {
		if _, err := os.Stat(filepath.Join(state, name)); err == nil {
			t.Errorf("a command made %s on this machine", name)
		}
	}
}
