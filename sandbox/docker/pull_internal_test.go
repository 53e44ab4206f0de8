package docker

import (
	"errors"
	"testing"

	"github.com/sbx/sbx/sandbox"
)

func TestPullErrorRepeatsNoLogin(t *testing.T) {
	login := sandbox.RegistryLogin{Username: "a", Password: "hunter2", IdentityToken: "refresh-me"}
	if err := withoutLogin(errors.New("denied: Basic YTpodW50ZXIy, hunter2, refresh-me"), login); err.Error() != "denied: Basic ***, ***, ***" {
		t.Error(err)
	}
}
