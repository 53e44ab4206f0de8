package cli

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){
		"sbx": func() { os.Exit(Main(Daemon{Run: runFakeDaemon, ErrAlreadyRunning: errFakeRunning})) },
	})
}

// isolated keeps sbx in folder, with an engine address that nothing dials.
func isolated(folder string) []string {
	return []string{
		"HOME=" + filepath.Join(folder, "home"), "SBX_HOME=" + filepath.Join(folder, "state"),
		"DOCKER_HOST=unix://" + filepath.Join(folder, "engine.sock"), "GORACE=atexit_sleep_ms=0",
	}
}

func stopDaemon(env []string) error {
	stop := exec.Command("sbx", "daemon", "stop")
	stop.Env = env
	return stop.Run()
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, isolated(env.WorkDir)...)
			env.Defer(func() {
				if err := stopDaemon(env.Vars); err != nil {
					t.Error(err)
				}
			})
			return os.CopyFS(filepath.Join(env.WorkDir, "team"), os.DirFS("testdata/team"))
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// crlf FILE gives a file Windows line endings.
			"crlf": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(strings.ReplaceAll(ts.ReadFile(args[0]), "\n", "\r\n")), 0o644))
			},
			// hasmode MODE FILE checks a file's permission bits.
			"hasmode": func(ts *testscript.TestScript, _ bool, args []string) {
				info, err := os.Stat(ts.MkAbs(args[1]))
				ts.Check(err)
				if got := strconv.FormatUint(uint64(info.Mode().Perm()), 8); got != args[0] {
					ts.Fatalf("%s has mode %s", args[1], got)
				}
			},
			// exits CODE ARG... runs sbx and checks its exit code.
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				var exit *exec.ExitError
				if err := ts.Exec("sbx", args[1:]...); !errors.As(err, &exit) || strconv.Itoa(exit.ExitCode()) != args[0] {
					ts.Fatalf("got %v, want exit status %s", err, args[0])
				}
			},
		},
	})
}
