package e2e

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestSDKsRunATurnAcrossAKilledDaemon(t *testing.T) {
	t.Parallel()
	for name, program := range map[string]func(*testing.T) *exec.Cmd{"TypeScript": typeScriptTurn, "Go": goTurn} {
		t.Run(name, func(t *testing.T) {
			u, _, bodies, variables := claudeService(t)
			api, turn := u.service(), program(t)
			message := calling(bashCall("touch began; until [ -e go-on ]; do sleep 0.1; done; echo $((6*7))"))
			turn.Args, turn.Stderr = append(turn.Args, message, variables), os.Stderr
			turn.Env = append(turn.Env, "HOME="+u.root, "ANTHROPIC_BASE_URL="+api.url, "ANTHROPIC_API_KEY="+api.key)
			stdout, err := turn.StdoutPipe()
			check(t, err)
			check(t, turn.Start())

			var story []string
			reconnected := false
			for lines := bufio.NewScanner(stdout); lines.Scan(); {
				switch line := strings.TrimSpace(lines.Text()); line {
				case "reconnecting":
					reconnected = true
				case "user.tool_confirmation":
					box := u.sandboxes()[0].Name
					u.sh(box, "until [ -e began ]; do sleep 0.1; done")
					u.killDaemon()
					u.sh(box, "touch go-on")
					fallthrough
				default:
					if !strings.HasPrefix(line, "session.error") { // Claude may have had to ask the model again
						story = append(story, line)
					}
				}
			}
			check(t, turn.Wait())
			equal(t, "the events", strings.Join(story, "\n"), strings.Join([]string{
				"user.message " + message, "session.status_running", "agent.tool_use bash", "session.status_idle requires_action", "user.tool_confirmation",
				"session.status_running", "agent.tool_result 42", "agent.message Heard 42", "session.usage", "session.status_idle end_turn",
			}, "\n"))
			equal(t, "the stream broke", reconnected, true)
			contains(t, bodies.String(), "Mind the marmalade.", `"model":"claude-sonnet-4-5"`)
			equal(t, "sandboxes after archiving", len(u.sandboxes()), 0)
		})
	}
}

func typeScriptTurn(t *testing.T) *exec.Cmd {
	folder := os.Getenv("SBX_TEST_SDK")
	if missing := "SBX_TEST_SDK names no installed SDK; run the tests through scripts/with-test-setup.sh"; folder == "" && os.Getenv("SBX_TEST_REQUIRE") == "1" {
		t.Fatal(missing)
	} else if folder == "" {
		t.Skip(missing)
	}
	program := exec.CommandContext(t.Context(), "node", "testdata/sdk/turn.cjs")
	program.Env = []string{"NODE_PATH=" + filepath.Join(folder, "node_modules")}
	return program
}

func goTurn(t *testing.T) *exec.Cmd {
	binary := filepath.Join(t.TempDir(), "turn")
	// Without optimisation, the SDK compiles in half the time.
	build := exec.Command("go", "build", "-C", "testdata/sdk/go", "-buildvcs=false", "-trimpath", "-gcflags=github.com/anthropics/...=-N -l -dwarf=false", "-ldflags=-s -w", "-o", binary)
	build.Env = append(os.Environ(), "CGO_ENABLED=0", quickBuilds)
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return exec.CommandContext(t.Context(), binary)
}
