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
)

// orgVariable moves the administrator's folder, in this build alone. The daemon
// keeps only a few kinds of variable, hence the prefix.
const (
	orgVariable   = "XDG_SBX_TEST_ORG"
	orgFolderFlag = "-ldflags=-X github.com/sbx/sbx/internal/org.Folder=$" + orgVariable
)

// shared holds the binary, where the tests' other users can run it.
var shared string

func TestMain(m *testing.M) {
	var err error
	if shared, err = os.MkdirTemp("/tmp", "sbx-e2e-"); err == nil {
		err = os.Chmod(shared, 0o755)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := m.Run()
	os.RemoveAll(shared)
	os.Exit(code)
}

// buildSbx builds as `make build` does, but with the race detector if the
// tests have it, and without writing to the source tree.
var buildSbx = sync.OnceValues(func() (string, error) {
	binary, guest, overlay := filepath.Join(shared, "sbx"), filepath.Join(shared, "guest"), filepath.Join(shared, "overlay.json")
	embedded, err := filepath.Abs("../internal/guestbin/embedded/sbx-guest-" + runtime.GOARCH)
	if err != nil {
		return "", err
	}
	replacements, _ := json.Marshal(map[string]any{"Replace": map[string]string{embedded: guest}})
	if err := os.WriteFile(overlay, replacements, 0o644); err != nil {
		return "", err
	}
	buildGuest := exec.Command("go", "build", "-trimpath", "-ldflags=-s -w", "-o", guest, "../cmd/sbx-guest")
	buildGuest.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux")
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	// These flags reuse what `make test` or `make build` has compiled.
	buildHost := exec.Command("go", "build", fmt.Sprint("-race=", race), fmt.Sprint("-trimpath=", !race), "-ldflags=-s -w",
		"-tags=embedguest", orgFolderFlag, "-overlay", overlay, "-o", binary, "../cmd/sbx")
	if !race {
		buildHost.Env = append(os.Environ(), "CGO_ENABLED=0")
	}
	for _, build := range []*exec.Cmd{buildGuest, buildHost} {
		if output, err := build.CombinedOutput(); err != nil {
			return "", fmt.Errorf("%v: %w\n%s", build, err, output)
		}
	}
	return binary, nil
})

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
