// Package e2e tests the built sbx as its users run it, on a real Docker engine.
// Every server that a sandbox is allowed to reach here is on loopback.
package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"testing"

	"github.com/sbx/sbx/internal/enginetest"
	"github.com/sbx/sbx/internal/guestbin"
	"github.com/sbx/sbx/internal/kubetest"
)

// orgVariable moves the administrator's folder, in this build alone. The daemon
// keeps only a few kinds of variable, hence the prefix.
const (
	orgVariable   = "XDG_SBX_TEST_ORG"
	orgFolderFlag = "-X github.com/sbx/sbx/internal/org.Folder=$" + orgVariable
)

// quickBuilds has the compiler and the linker collect less garbage.
const quickBuilds = "GOGC=400"

// shared holds the binary, where the tests' other users can run it.
var shared string

func TestMain(m *testing.M) {
	if os.Getenv(asMCPServer) != "" {
		serveCliff()
		return
	}
	var err error
	if shared, err = os.MkdirTemp("/tmp", "sbx-e2e-"); err == nil {
		err = os.Chmod(shared, 0o755)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := m.Run()
	kubetest.Stop()
	os.RemoveAll(shared)
	os.Exit(code)
}

// buildSbx builds as `make build` does, but without writing to the source
// tree. If the tests have the race detector, so has the daemon.
var buildSbx = sync.OnceValues(func() (string, error) {
	binary, guest := filepath.Join(shared, "sbx"), filepath.Join(shared, "guest")
	if err := goBuild(nil, "-o", guest, "-ldflags=-s -w", "../cmd/sbx-guest"); err != nil {
		return "", err
	}
	files := map[string]string{"../internal/guestbin/embedded/sbx-guest-" + runtime.GOARCH: guest}
	for name, tags := range map[string]string{"sbx-storage": guestbin.StorageTag, "sbx-kubernetes": ""} {
		helper := filepath.Join(shared, name)
		if err := goBuild(nil, "-o", helper, "-tags="+tags, "-ldflags=-s -w", "../cmd/"+name); err != nil {
			return "", err
		}
		files["../internal/guestbin/embedded/"+name+"-"+runtime.GOOS+"_"+runtime.GOARCH] = helper
	}
	files["../cmd/sbx/gauge.go"] = "testdata/gauge.go"
	linker := "-ldflags=-s -w " + orgFolderFlag
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		daemon := filepath.Join(shared, "sbx-race")
		if err := goBuild(files, "-race", "-o", daemon, "-tags=embedguest", linker, "../cmd/sbx"); err != nil {
			return "", err
		}
		files["../cmd/sbx/race_daemon.go"] = "testdata/race_daemon.go"
		linker += " -X main.raceBuild=" + daemon
	}
	return binary, goBuild(files, "-o", binary, "-tags=embedguest", linker, "../cmd/sbx")
})

// goBuild lays files over the source tree. Its flags reuse what `make build`
// and `make test` have compiled.
func goBuild(files map[string]string, args ...string) error {
	overlay := filepath.Join(shared, "overlay.json")
	replacements, _ := json.Marshal(map[string]any{"Replace": files})
	if err := os.WriteFile(overlay, replacements, 0o644); err != nil {
		return err
	}
	race, program := slices.Contains(args, "-race"), "go"
	if race {
		program = "../scripts/go-race.sh"
	}
	build := exec.Command(program, append([]string{"build", "-buildvcs=false", "-overlay", overlay, fmt.Sprint("-trimpath=", !race)}, args...)...)
	build.Env = append(os.Environ(), quickBuilds)
	if !race {
		build.Env = append(build.Env, "CGO_ENABLED=0")
	}
	if slices.Contains(args, "../cmd/sbx-guest") {
		build.Env = append(build.Env, "GOOS=linux")
	}
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w\n%s", build, err, output)
	}
	return nil
}

var templates sync.Map // agent -> func() result

// needTemplate has an agent's local template built, once and from no registry.
func needTemplate(t *testing.T, agent string) {
	t.Helper()
	enginetest.Host(t) // these end the test, which must not happen inside the Once
	_, err := buildSbx()
	check(t, err)
	build, _ := templates.LoadOrStore(agent, sync.OnceValue(func() result {
		return newBareUser(t, os.Getuid()).run("create", agent, "--name", "template", "--pull", "never")
	}))
	if built := build.(func() result)(); built.code != 0 {
		t.Fatalf("build the %s template: %s", agent, built)
	}
}
