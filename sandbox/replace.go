package sandbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/kit"
)

var errNoReplacer = errors.New("this back end cannot replace a sandbox's container")

// Recreate is [Sandbox.Create] for a later generation of the stopped sandbox
// previous, which stays as it is. Workspace files that previous already
// received are not written again. Afterwards, [Prune] to the one that won.
func (s *Sandbox) Recreate(ctx context.Context, previous Config, report func(Progress), save func(Config) error) error {
	return s.succeed(ctx, previous, func(ctx context.Context, _ Replacer) error {
		todo := wholePlan(s.config.Plan)
		written := map[string][]byte{}
		for _, file := range previous.Plan.WorkspaceFiles {
			written[file.Path] = file.Content
		}
		todo.workspaceFiles = slices.DeleteFunc(slices.Clone(todo.workspaceFiles), func(file kit.File) bool {
			content, found := written[file.Path]
			return found && bytes.Equal(content, file.Content)
		})
		return s.apply(ctx, todo, report, save)
	})
}

// Extend is like [Sandbox.Recreate], but starts from previous's files and runs
// only the install steps that the plan has gained, as [kit.Add] appends them.
func (s *Sandbox) Extend(ctx context.Context, previous Config, report func(Progress), save func(Config) error) error {
	return s.succeed(ctx, previous, func(ctx context.Context, replacer Replacer) error {
		if err := s.takeFiles(ctx, replacer, report); err != nil {
			return err
		}
		install := s.config.Plan.Install
		return s.apply(ctx, stages{install: install[min(len(previous.Plan.Install), len(install)):]}, report, save)
	})
}

// Refit is [Sandbox.Extend] for an unchanged plan, which an [Sandbox.Outdated]
// sandbox needs. It runs none of the kits' commands, and leaves the sandbox stopped.
func (s *Sandbox) Refit(ctx context.Context, previous Config, report func(Progress), save func(Config) error) error {
	return s.succeed(ctx, previous, func(ctx context.Context, replacer Replacer) error {
		if err := s.takeFiles(ctx, replacer, report); err != nil {
			return err
		}
		backend, err := s.host.Backend(ctx)
		if err != nil {
			return err
		}
		guest, err := s.launchNew(ctx, backend, report)
		if err != nil {
			return err
		}
		// Only its start moves a service's files to the new generation. The next start reports on it.
		if err := s.startServices(ctx, guest, false, func(Progress) {}); err != nil {
			return err
		}
		if err := s.halt(ctx); err != nil {
			return err
		}
		return save(s.config)
	})
}

// takeFiles makes the previous instance's files this one's image.
func (s *Sandbox) takeFiles(ctx context.Context, replacer Replacer, report func(Progress)) error {
	report(Progress{Kind: ProgressStep, Text: "Saving the files of " + s.previous.Name})
	image, err := replacer.Snapshot(ctx, *s.previous)
	if errors.Is(err, ErrNoInstance) {
		return hint.With(err, "make a new one first: sbx recreate %s", s.previous.Name)
	} else if err != nil {
		return fmt.Errorf("save the sandbox's files: %w", err)
	}
	s.config.Instance.Image = image.ID
	return nil
}

func (s *Sandbox) succeed(ctx context.Context, previous Config, work func(context.Context, Replacer) error) error {
	ctx, release, err := s.takeTurn(ctx)
	if err != nil {
		return err
	}
	defer release()
	replacer, err := asReplacer(ctx, s.host.Backend)
	if err != nil {
		return err
	}
	// An earlier attempt may have left an instance of this very generation.
	if err := replacer.Prune(ctx, previous.Instance); err != nil {
		return err
	}
	s.previous, s.config.Owner = &previous.Instance, previous.Owner
	return work(ctx, replacer)
}

// Prune deletes what is left of every generation of a sandbox but keep. The
// volumes of earlier generations stay. It may be repeated.
func Prune(ctx context.Context, connect func(context.Context) (Backend, error), keep Instance) error {
	replacer, err := asReplacer(ctx, connect)
	if err != nil {
		return err
	}
	return replacer.Prune(ctx, keep)
}

func asReplacer(ctx context.Context, connect func(context.Context) (Backend, error)) (Replacer, error) {
	backend, err := connect(ctx)
	if err != nil {
		return nil, err
	}
	if replacer, ok := backend.(Replacer); ok {
		return replacer, nil
	}
	return nil, errNoReplacer
}
