package e2e

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"
)

// profileHeading opens the instructions of every built-in kit.
const profileHeading = "# Your sandbox"

// transcript collects what a stand-in is sent.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (c *transcript) add(data []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.text.Write(data)
}

func (c *transcript) String() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.text.String()
}

// agentUser works in a repository, above whose root few agents look for
// instructions. Only the kit's hosts are allowed, and each test either denies
// them or stands in for them.
func agentUser(t *testing.T, agent string) *user {
	t.Helper()
	if os.Getenv("SBX_TEST_AGENTS") == "main" && agent != "claude" && agent != "codex" {
		t.Skip("SBX_TEST_AGENTS=main spares the time that this agent's template takes to build")
	}
	u := newUser(t)
	needTemplate(t, agent)
	u.must("policy", "init", "deny-all")
	check(t, exec.CommandContext(t.Context(), "git", "init", "--quiet", u.work).Run())
	return u
}

func TestAgentsStartAndReachTheirPrompts(t *testing.T) {
	for agent, shown := range map[string][]string{
		"claude":   {"bypass"},
		"codex":    {"YOLO", "default"},
		"copilot":  {"Allow All"},
		"gemini":   {"YOLO", "Type your message"},
		"opencode": {"Ask anything"},
	} {
		t.Run(agent, func(t *testing.T) {
			u := agentUser(t, agent)
			u.must("policy", "deny", "network", "**")
			if version := u.must("run", agent, "--", "--version"); !regexp.MustCompile(`\d+\.\d+\.\d+`).MatchString(version) {
				t.Errorf("the version is %q", version)
			}
			screen := u.terminal(40, 120, "run", agent)
			for _, text := range shown {
				screen.expect(text)
			}
			// A dialog would swallow the text, which an agent also drops while it loads.
			eventually(t, "the prompt to take text", func() bool {
				screen.send("ж")
				return strings.Contains(string(screen.text()), "ж")
			})
			if dialog := regexp.MustCompile(`(?i)do you trust|folder trust`).Find(screen.text()); dialog != nil {
				t.Errorf("a dialog is open:\n%s", screen.text())
			}
		})
	}
}

func TestAgentsSendTheKeyAndTheProfile(t *testing.T) {
	for agent, c := range map[string]struct {
		service, host, header, baseVariable, basePath string
		args                                          []string
	}{
		"gemini": {"google", "generativelanguage.googleapis.com", "X-Goog-Api-Key", "GOOGLE_GEMINI_BASE_URL", "", []string{"-p", "Hello."}},
		// With one key among six providers, OpenCode must choose that one.
		"opencode": {"anthropic", "api.anthropic.com", "X-Api-Key", "ANTHROPIC_BASE_URL", "/v1", []string{"run", "Hello."}},
	} {
		t.Run(agent, func(t *testing.T) {
			u := agentUser(t, agent)
			u.must("policy", "deny", "network", "api.openai.com,openrouter.ai,api.x.ai,api.groq.com,models.dev,models.opencode.ai")
			var bodies transcript
			model := u.internet().https(func(w http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				bodies.add(body)
				http.Error(w, `{"error": {"code": 400, "message": "the stand-in has no answer"}}`, http.StatusBadRequest)
			}, "generativelanguage.googleapis.com", "api.anthropic.com")
			key := newKey()
			u.setSecret(c.service, key)
			run := []string{"run", agent}
			if model.port != "443" {
				u.must("policy", "allow", "network", c.host+":"+model.port)
				run = append(run, "-e", c.baseVariable+"="+model.url(c.host)+c.basePath)
			}
			turn := u.run(append(append(run, "--"), c.args...)...)
			contains(t, turn.stdout+turn.stderr, "the stand-in has no answer")
			equal(t, "the key at the API", model.lastHeader(c.header), key)
			equal(t, "the profile is in a request", strings.Contains(bodies.String(), profileHeading), true)
		})
	}
}

func TestShellHistoryOutlivesTheContainer(t *testing.T) {
	u := newUser(t)
	u.must("policy", "init", "deny-all")
	screen := u.terminal(24, 80, "run", "shell", "--name", "box")
	screen.expect("$ ")
	screen.send("echo remembered$((1+1))\r")
	screen.expect("remembered2")
	screen.expect("$ ")
	u.must("stop", "box")
	u.must("recreate", "box", "--yes")
	screen = u.terminal(24, 80, "run", "--name", "box")
	screen.expect("$ ")
	screen.send("history\r")
	screen.expect("echo remembered")
}
