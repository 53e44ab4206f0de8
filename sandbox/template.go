package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/scrub"
)

// exporter is a [Backend] that can read out an instance's files, without its
// volumes and mounts, as a tar archive.
type exporter interface {
	Export(ctx context.Context, key string) (io.ReadCloser, error)
}

// Export writes a stopped sandbox's own files as a tar archive, without its
// volumes, its mounts and what ties it to this host: CAs, credential files,
// instructions, the git identity and the agent's user ID. The sandbox cannot
// start meanwhile.
func (s *Sandbox) Export(ctx context.Context, to io.Writer) error {
	name, key := s.config.Instance.Name, s.config.Instance.Key()
	if err := s.config.checkNoTokens(); err != nil {
		return err
	}
	ctx, release, err := s.takeTurn(ctx)
	if err != nil {
		return err
	}
	defer release()
	backend, err := s.host.Backend(ctx)
	if err != nil {
		return err
	}
	source, ok := backend.(exporter)
	if !ok {
		return errors.New("this back end cannot read out a sandbox's files")
	}
	if states, err := backend.States(ctx); err != nil {
		return err
	} else if states[key] == StateRunning {
		return hint.With(fmt.Errorf("sandbox '%s' is running, so its files may change while they are read", name), "stop it first: sbx stop %s", name)
	}
	files, err := source.Export(ctx, key)
	if err != nil {
		return err
	}
	defer files.Close()
	return scrub.Archive(to, files, s.scrubRules())
}

func (c Config) checkNoTokens() error {
	if services := c.Plan.Passthrough(); len(services) > 0 {
		return hint.With(fmt.Errorf("sandbox '%s' is given the real tokens of %s, which any of its files may hold", c.Instance.Name, strings.Join(services, ", ")),
			"save a sandbox whose kits do not set oauth.passthrough")
	}
	return nil
}

func (s *Sandbox) scrubRules() scrub.Rules {
	config := s.config
	rules := scrub.Rules{
		UID: config.Owner.UID, GID: config.Owner.GID, ProxyCA: s.host.ProxyCA, Sentinels: map[string][]string{},
		Drop: []string{path.Join(profileFolder(config), mixinFolder)},
	}
	for _, mount := range config.Instance.Mounts {
		rules.Mounts = append(rules.Mounts, mount.Target)
	}
	if clone := ClonePath(config.Instance.Mounts); clone != "" {
		rules.Mounts = append(rules.Mounts, clone)
	}
	for _, file := range config.Plan.SetupFiles {
		if strings.Contains(file.Content, "${WORKDIR}") { // with onlyIfMissing, it would name the old workspace
			rules.Drop = append(rules.Drop, path.Clean(file.Path))
		}
	}
	for _, c := range config.Plan.Credentials {
		if c.OAuth == nil || c.OAuth.File == nil {
			continue
		}
		target := credentialPath(c)
		rules.Drop = append(rules.Drop, target, target+displacedSuffix)
		rules.Sentinels[path.Base(target)] = append(rules.Sentinels[path.Base(target)], c.OAuth.AccessSentinel, c.OAuth.RefreshSentinel)
	}
	return rules
}
