package registryauth_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/registryauth"
	"github.com/sbx/sbx/sandbox"
)

func TestDockerStore(t *testing.T) {
	const helped = `{"credsStore": "absent", "credHelpers": {"https://index.docker.io/v1/": "test"}}`
	for name, test := range map[string]struct {
		config, helper, problem string
		want                    sandbox.RegistryLogin
	}{
		"in the file":      {config: `{"auths": {"https://index.docker.io/v1/": {"auth": "YTpi"}}}`, want: sandbox.RegistryLogin{Username: "a", Password: "b"}},
		"another registry": {config: `{"auths": {"example.test": {"auth": "YTpi"}}}`},
		"a token":          {config: helped, helper: `echo '{"Username": "<token>", "Secret": "t"}'`, want: sandbox.RegistryLogin{IdentityToken: "t"}},
		"not in a helper":  {config: helped, helper: "echo credentials not found in native keychain; exit 1"},
		"a failing helper": {config: helped, helper: "echo hunter2; echo hunter2 >&2; exit 1", problem: "docker-credential-test"},
		"a missing helper": {config: `{"credsStore": "absent"}`, problem: "not on the PATH"},
		"a broken file":    {config: `{"auths": hunter2`, problem: "malformed"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			for file, content := range map[string]string{"config.json": test.config, "docker-credential-test": "#!/bin/sh\n" + test.helper} {
				if err := os.WriteFile(filepath.Join(dir, file), []byte(content), 0o700); err != nil {
					t.Fatal(err)
				}
			}
			got, err := registryauth.FindDockerStore([]string{"DOCKER_CONFIG=" + dir, "PATH=" + dir}).Login(t.Context(), "docker.io")
			if got != test.want || (err != nil) != (test.problem != "") || err != nil && (!strings.Contains(err.Error(), test.problem) || strings.Contains(err.Error(), "hunter2")) {
				t.Errorf("Login = %+v, %v", got, err)
			}
		})
	}
}
