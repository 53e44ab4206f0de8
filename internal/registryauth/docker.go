package registryauth

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"oras.land/oras-go/v2/registry/remote/credentials"

	"github.com/sbx/sbx/internal/atomicfile"
	"github.com/sbx/sbx/sandbox"
	"github.com/sbx/sbx/secret"
)

// helperTimeout leaves time to unlock a keychain.
const helperTimeout = 2 * time.Minute

// DockerStore is Docker's credential store as one shell sees it. The zero value
// is empty. Env may hold secrets, so it is never stored or logged.
type DockerStore struct {
	ConfigFile string `json:"config_file,omitempty"`
	// Env holds NAME=value for credential helpers.
	Env []string `json:"env,omitempty"`
}

// FindDockerStore reads no file.
func FindDockerStore(environ []string) DockerStore {
	folder := valueOf(environ, "DOCKER_CONFIG")
	if userHome := valueOf(environ, "HOME"); folder == "" && userHome != "" {
		folder = filepath.Join(userHome, ".docker")
	}
	absolute, err := filepath.Abs(folder)
	if folder == "" || err != nil {
		return DockerStore{}
	}
	forHelpers := slices.DeleteFunc(slices.Clone(environ), func(entry string) bool {
		return !strings.HasPrefix(entry, "DOCKER_") && !strings.HasPrefix(entry, "AZURE_") && !strings.HasPrefix(entry, "WSL")
	})
	return DockerStore{ConfigFile: filepath.Join(absolute, "config.json"), Env: append(secret.Source{}.Relevant(environ), forHelpers...)}
}

func valueOf(environ []string, name string) (value string) {
	for _, entry := range environ {
		if rest, ok := strings.CutPrefix(entry, name+"="); ok {
			value = rest
		}
	}
	return value
}

// Login returns the zero value if there is none for the host. Its errors quote
// nothing that the file or a helper holds.
func (s DockerStore) Login(ctx context.Context, host string) (sandbox.RegistryLogin, error) {
	if s.ConfigFile == "" {
		return sandbox.RegistryLogin{}, nil
	}
	data, err := atomicfile.Read(s.ConfigFile)
	if err != nil || len(data) == 0 {
		return sandbox.RegistryLogin{}, err
	}
	var config struct {
		CredsStore  string
		CredHelpers map[string]string
	}
	malformed := fmt.Errorf("%s is malformed", s.ConfigFile)
	if json.Unmarshal(data, &config) != nil {
		return sandbox.RegistryLogin{}, malformed
	}
	server := credentials.ServerAddressFromRegistry(host)
	if helper := cmp.Or(config.CredHelpers[server], config.CredsStore); helper != "" {
		return s.askHelper(ctx, "docker-credential-"+helper, server)
	}
	file, err := credentials.NewFileStore(s.ConfigFile)
	if err != nil {
		return sandbox.RegistryLogin{}, malformed
	}
	found, err := file.Get(ctx, server)
	if err != nil {
		return sandbox.RegistryLogin{}, malformed
	}
	return sandbox.RegistryLogin{Username: found.Username, Password: found.Password, IdentityToken: found.RefreshToken}, nil
}

// askHelper does not use oras-go's client, which runs a helper with this process's environment.
func (s DockerStore) askHelper(ctx context.Context, name, server string) (sandbox.RegistryLogin, error) {
	program, err := s.lookPath(name)
	if err != nil {
		return sandbox.RegistryLogin{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, helperTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, program, "get")
	command.Env, command.Stdin, command.WaitDelay = s.Env, strings.NewReader(server), time.Second
	output, err := command.Output()
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		if strings.Contains(string(output), "credentials not found") {
			return sandbox.RegistryLogin{}, nil
		}
		return sandbox.RegistryLogin{}, fmt.Errorf("%s: %w", name, err)
	}
	var answer struct{ Username, Secret string }
	if json.Unmarshal(output, &answer) != nil {
		return sandbox.RegistryLogin{}, fmt.Errorf("%s did not answer in JSON", name)
	}
	if answer.Username == "<token>" {
		return sandbox.RegistryLogin{IdentityToken: answer.Secret}, nil
	}
	return sandbox.RegistryLogin{Username: answer.Username, Password: answer.Secret}, nil
}

func (s DockerStore) lookPath(name string) (string, error) {
	for _, folder := range filepath.SplitList(valueOf(s.Env, "PATH")) {
		if filepath.IsAbs(folder) && !strings.ContainsRune(name, os.PathSeparator) {
			if program, err := exec.LookPath(filepath.Join(folder, name)); err == nil {
				return program, nil
			}
		}
	}
	return "", fmt.Errorf("%.100s is not on the PATH", name)
}
