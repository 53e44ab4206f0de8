package cli

import (
	"slices"
	"testing"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/sandbox"
)

func TestCopyAskedToBeACloneIsNotSaidToShareTheFolder(t *testing.T) {
	var d differences
	var o order
	o.clone = true
	d.compareClone(&o, &api.SandboxDetail{Mounts: []sandbox.Mount{{Source: "/shop", Target: "/shop", Sent: true}}})
	if !d.needsRemoval || !slices.Equal(d.lines, []string{"+ --clone (the sandbox was made without it)"}) {
		t.Errorf("got %+v", d)
	}
}
