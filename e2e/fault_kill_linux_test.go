package e2e

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

// faultAttempt is one run of an operation.
type faultAttempt struct {
	args  []string
	stdin string
	// happened says whether the operation took effect, and fails the test if only a part did.
	happened func() bool
	// tidy may be nil.
	tidy func()
}

// faultOperations prepare the nth attempt at each operation.
var faultOperations = map[string]func(s *faultScene, n int) faultAttempt{
	"create": attemptCreate,
	"create over the relay": func(s *faultScene, n int) faultAttempt {
		s.must("settings", "set", "sandbox.transport", "relay")
		return attemptCreate(s, n)
	},
	"kit add":       attemptKitAdd,
	"recreate":      attemptRecreate,
	"rm":            attemptRemove,
	"secret set":    attemptSecretSet,
	"token refresh": attemptRefresh,
}

// markingKit has an install step that the tripwire sees, and that leaves the number n.
func (s *faultScene) markingKit(name string, n int, body string, files ...string) string {
	return s.mixin(name, fmt.Sprintf(`%s
environment: {variables: {MARK_%[2]d: "%[2]d"}}
setup: {install: [{command: 'echo half > /opt/mark; curl -fsS %[3]s/install; echo %[2]d > /opt/mark'}]}
`, body, n, s.site.url("api.acme.test")), files...)
}

// marked reports whether a sandbox has both the plan and the files of markingKit, or neither.
func (s *faultScene) marked(sandbox string, n int) bool {
	s.t.Helper()
	variable, file, _ := strings.Cut(s.sh(sandbox, fmt.Sprintf("echo $MARK_%d/$(cat /opt/mark)", n)), "/")
	if file == "half" || (variable != "") != (file == fmt.Sprint(n)) {
		s.t.Errorf("change %d is half made: its variable is %q and its file %q", n, variable, file)
	}
	return variable != ""
}

// ownFile writes a file that a kit will replace, and returns a check that it is not lost.
func (s *faultScene) ownFile(n int) (kept func()) {
	text := fmt.Sprintf("my version %d\n", n)
	writeFile(s.t, filepath.Join(s.work, "notes"), text)
	return func() {
		copies, _ := filepath.Glob(filepath.Join(s.state, "backups", "*", s.work, "notes"))
		if !slices.ContainsFunc(append(copies, filepath.Join(s.work, "notes")), func(path string) bool { return readFile(s.t, path) == text }) {
			s.t.Error("the user's file is neither in the workspace nor among the backups")
		}
	}
}

func attemptCreate(s *faultScene, n int) faultAttempt {
	key, kept := s.newSecret(), s.ownFile(n)
	kit := s.markingKit("new", n, acmeKit+"volumes: [{path: /data}]", "files/workspace/notes", "the kit's")
	return faultAttempt{
		args: []string{"create", "shell", ".", "--name", "other", "--kit", kit, "--yes", "-e", "ACME_KEY=" + key, "--deny-network", "denied.test"},
		happened: func() bool {
			kept()
			made := s.has("other")
			equal(s.t, "its rule is listed", strings.Contains(s.must("policy", "ls", "--json"), "denied.test"), made)
			if made {
				equal(s.t, "it is whole", s.marked("other", n) && s.sentKey("other") == key, true)
			}
			return made
		},
		tidy: func() { s.must("rm", "-f", "other") },
	}
}

func attemptKitAdd(s *faultScene, n int) faultAttempt {
	s.sh("box", fmt.Sprintf("echo %d > ~/own", n))
	return faultAttempt{
		args: []string{"kit", "add", "box", s.markingKit(fmt.Sprint("added-", n), n, ""), "--yes"},
		happened: func() bool {
			equal(s.t, "the container's own file", s.sh("box", "cat ~/own"), fmt.Sprint(n))
			return s.marked("box", n)
		},
	}
}

func attemptRecreate(s *faultScene, n int) faultAttempt {
	s.sh("box", fmt.Sprintf("echo %d > ~/own", n))
	kept := s.ownFile(n)
	kit := s.markingKit("next", n, fmt.Sprintf("volumes: [{path: /new-%d}]", n), "files/workspace/notes", fmt.Sprint("the kit's ", n))
	return faultAttempt{
		args: []string{"recreate", "box", "--kit", filepath.Join(s.root, "kits", "acme"), "--kit", kit, "--yes"},
		happened: func() bool {
			kept()
			replaced := s.marked("box", n)
			equal(s.t, "the old container's file is there", s.sh("box", "cat ~/own || true") == fmt.Sprint(n), !replaced)
			return replaced
		},
	}
}

// attemptRemove removes a sandbox that has a volume, a secret and a snapshot.
func attemptRemove(s *faultScene, _ int) faultAttempt {
	create := func() {
		s.create("other", "--kit", filepath.Join(s.root, "kits", "acme"), "--yes", "-e", "ACME_KEY="+s.newSecret())
	}
	if !s.has("other") {
		create()
	}
	s.must("kit", "add", "other", s.mixin("empty", ""), "--yes")
	return faultAttempt{
		args: []string{"rm", "-f", "other"},
		// Every step follows the journal's entry, so the removal always goes on.
		happened: func() bool {
			eventually(s.t, "the name to be free", func() bool { return !s.has("other") })
			return true
		},
		tidy: create,
	}
}

func attemptSecretSet(s *faultScene, _ int) faultAttempt {
	old, next := s.key, s.newSecret()
	return faultAttempt{
		args: []string{"secret", "set", "acme", "--sandbox", "box", "--force"}, stdin: next,
		happened: func() bool {
			if s.key = s.sentKey("box"); s.key != old && s.key != next {
				s.t.Error("the secret is neither the old one nor the new")
			}
			return s.key == next
		},
	}
}

// attemptRefresh uses a login that has expired, and whose refresh token works once.
func attemptRefresh(s *faultScene, _ int) faultAttempt {
	if !s.has("other") {
		s.create("other", "--kit", s.mixin("login", signInKit), "--yes")
	}
	token := "curl -sS " + s.site.url("login.acme.test") + "/token "
	signIn := func() {
		contains(s.t, s.sh("other", token+"-d client_id=tool -d code=good -d life=0.001"), "acme-access")
	}
	signIn()
	_, _, before := s.issuer.state()
	return faultAttempt{
		args: []string{"exec", "other", "curl", "-fsS", s.site.url("api.acme.test") + "/work"},
		happened: func() bool {
			sent := s.sentKey("other")
			access, _, refreshes := s.issuer.state()
			if sent == access {
				return true
			}
			// No client can help dying between the issuer's answer and its own write.
			equal(s.t, "refreshes before the login was lost", refreshes, before+1)
			for _, request := range s.site.seen() {
				if request.Header.Get("Authorization") == "Bearer "+access {
					s.t.Error("a token was used before it was stored")
				}
			}
			contains(s.t, s.sh("other", token+"-d grant_type=refresh_token -d refresh_token=acme-refresh"), "invalid_grant")
			signIn()
			return false
		},
	}
}

func TestFaultKillsAtEachStep(t *testing.T) {
	t.Parallel()
	for name, prepare := range faultOperations {
		t.Run(name, func(t *testing.T) {
			wire := &tripwire{}
			relay := relayEngine(t, wire) // first, so that it outlasts the user's clean-up
			k := &killer{faultScene: newFaultScene(newUser(t).withoutRaceDetector().with("DOCKER_HOST="+relay.host), wire), relay: relay, prepare: prepare}
			dice, steps := faultDice(t), k.attempt("nobody", "")
			t.Logf("%d steps: %s", len(steps), strings.Join(steps, "; "))
			for _, victim := range []string{"CLI", "daemon"} {
				dice.Shuffle(len(steps), func(i, j int) { steps[i], steps[j] = steps[j], steps[i] })
				k.killAt(victim, steps)
			}
		})
	}
}

type killer struct {
	*faultScene
	relay    *engineRelay
	prepare  func(*faultScene, int) faultAttempt
	attempts int
}

// killAt takes the first few of the steps that come again, or all of them.
func (k *killer) killAt(victim string, steps []string) {
	struck := 0
	for _, step := range steps {
		if victim == "CLI" && strings.HasPrefix(step, lateStep) || struck == faultSample && !everyFault {
			continue
		}
		k.t.Logf("killing the %s at: %s", victim, step)
		if slices.Contains(k.attempt(victim, step), step) {
			struck++
		} else {
			k.t.Log("only the first run has that step")
		}
		if k.t.Failed() {
			k.t.FailNow()
		}
	}
	if struck == 0 || everyFault && struck < len(steps)/2 {
		k.t.Fatalf("only %d of the %d steps came again", struck, len(steps))
	}
	k.t.Logf("kills of the %s: %d", victim, struck)
}

// attempt runs the operation with a kill at one step, and then to its end.
func (k *killer) attempt(victim, step string) (passed []string) {
	k.attempts++
	attempt := k.prepare(k.faultScene, k.attempts)
	passed, acknowledged := k.strike(attempt, victim, step)

	k.must("ls") // starts the next daemon
	for _, name := range []string{"box", "other"} {
		_, err := k.client().Settle(k.t.Context(), name)
		check(k.t, err)
	}
	if strings.HasPrefix(step, lateStep) && slices.Contains(passed, step) {
		(<-k.relay.held)()
	}
	k.auditLeftovers()
	if !attempt.happened() {
		equal(k.t, "an operation that was lost had been acknowledged", acknowledged, false)
		if again := k.pipe(attempt.stdin, attempt.args...); again.code != 0 || !attempt.happened() {
			k.t.Fatalf("the second try: %s", again)
		}
	}
	if attempt.tidy != nil {
		attempt.tidy()
	}
	k.audit()
	return passed
}

func (k *killer) strike(attempt faultAttempt, victim, step string) (passed []string, acknowledged bool) {
	running, err := k.client().Daemon(k.t.Context())
	check(k.t, err)
	daemon, err := os.FindProcess(running.PID)
	check(k.t, err)
	var output bytes.Buffer
	command := k.command(attempt.args...)
	command.Stdin, command.Stdout, command.Stderr = strings.NewReader(attempt.stdin), &output, &output
	started := make(chan struct{})
	var restarting sync.WaitGroup
	k.wire.arm(step, func() bool {
		<-started
		k.noteSandboxes()
		target := map[string]*os.Process{"CLI": command.Process, "daemon": daemon}[victim]
		_ = target.Kill()                                  // the CLI may have just finished
		if target == daemon && attempt.args[0] == "exec" { // which waits for the next one
			restarting.Go(func() { _, _ = k.run("daemon", "stop"), k.run("ls") })
		}
		return target == daemon
	})
	stop := stepThroughWrites(k.t, k.wire, daemon, k.state, filepath.Join(k.state, "secrets"))
	err = command.Start()
	close(started)
	if err == nil {
		err = command.Wait()
	}
	stop()
	restarting.Wait()
	passed = k.wire.disarm()
	k.noSecretIn("the command's output", output.String())
	if !slices.Contains(passed, step) {
		if err != nil {
			k.t.Fatalf("with no fault: %v\n%s", err, &output)
		}
	} else if victim == "daemon" {
		eventually(k.t, "the daemon to die", func() bool { return slices.Contains([]string{"", "Z"}, processState(daemon.Pid)) })
		if err != nil && attempt.args[0] != "exec" {
			contains(k.t, output.String(), "daemon", "sbx ")
		}
	}
	return passed, err == nil
}
