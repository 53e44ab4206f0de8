package envstate

import (
	"path/filepath"
	"testing"

	"github.com/sbx/sbx/internal/home"
)

func TestASharedDaemonsSandboxLeavesTheOriginOfItsNamesakeAlone(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "state")
	h, err := home.Locate(func(name string) string { return map[string]string{"SBX_HOME": folder}[name] })
	if err != nil {
		t.Fatal(err)
	}
	own, shared := Store{Home: h}, Store{Home: h, Daemon: "https://sbx.test"}
	for _, err := range []error{own.SetOrigin("box", Origin{SandboxID: "own"}), shared.SetOrigin("box", Origin{SandboxID: "shared"})} {
		if err != nil {
			t.Fatal(err)
		}
	}
	shared.DropOrigin("box")
	if origin, err := own.Origin("box", "own"); origin == nil {
		t.Errorf("the origin is lost: %v", err)
	}
}
