package sandbox

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/guest/client"
	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/kit"
)

const (
	maxCredentialFile = 1 << 20
	credentialStep    = "oauth.credentialFile"
	displacedSuffix   = ".before-sbx"
)

// Supply is what the host has for a new process, besides API keys.
type Supply struct {
	// SignedIn names the services for which the proxy would add an OAuth token.
	SignedIn []string
	// Variables hold placeholders, and beat the kits' own.
	Variables map[string]string
}

// syncCredentialFiles makes each agent's credential file follow the host's
// login. A failure is only reported, since it takes a process to clear the way.
func (s *Sandbox) syncCredentialFiles(ctx context.Context, guest *client.Client) {
	ctx, cancel := context.WithTimeoutCause(ctx, guestTimeout, s.silent())
	defer cancel()
	for _, c := range s.config.Plan.Credentials {
		if s.host.CredentialFile == nil || c.OAuth == nil || c.OAuth.File == nil || c.OAuth.Passthrough {
			continue
		}
		target := credentialPath(c)
		if err := s.syncCredentialFile(ctx, guest, c, target); err != nil {
			s.mu.Lock()
			s.unwritten = slices.DeleteFunc(s.unwritten, func(old *StepError) bool { return old.Step == credentialStep && old.Title == target })
			s.unwritten = append(s.unwritten, &StepError{Kit: c.OAuth.Kit, Step: credentialStep, Title: target,
				Cause: hint.With(err, "until that is put right, the agent may not find the %s login", c.Service)})
			s.mu.Unlock()
		}
	}
}

func credentialPath(c kit.Credential) string {
	target := path.Clean(strings.TrimPrefix(c.OAuth.File.Path, "~/"))
	if path.IsAbs(target) {
		return target
	}
	return path.Join(protocol.AgentHome, target)
}

func (s *Sandbox) syncCredentialFile(ctx context.Context, guest *client.Client, c kit.Credential, target string) error {
	current, err := guest.ReadFile(ctx, target, maxCredentialFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	next, displaces, err := s.host.CredentialFile(c, current)
	if err != nil || bytes.Equal(next, current) {
		return err
	}
	if len(next) == 0 {
		code, err := guest.Run(ctx, protocol.ProcessSpec{Command: []string{"rm", "-f", target}, User: agentUser, Dir: "/"}, io.Discard)
		if err == nil && code != 0 {
			err = errors.New("the file of a login that is out of use cannot be removed")
		}
		return err
	}
	var files []protocol.File
	if displaces {
		files = append(files, protocol.File{Path: target + displacedSuffix, Content: current, Mode: 0o600, User: s.config.runsAs()})
	}
	return guest.WriteFiles(ctx, append(files, protocol.File{Path: target, Content: next, Mode: 0o600, User: s.config.runsAs()}))
}
