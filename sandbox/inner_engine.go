package sandbox

import (
	"context"
	_ "embed" // the start script
	"errors"
	"fmt"
	"time"

	"github.com/sbx/sbx/internal/guest/client"
	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/hint"
)

// InnerEngineData is where an [InnerEngine] keeps its images and containers.
const InnerEngineData = "/var/lib/docker"

// innerEngineTimeout is a little above the script's own patience.
const innerEngineTimeout = 75 * time.Second

// InnerEngine is a Docker engine inside a privileged instance. Its back end
// mounts a lasting volume at [InnerEngineData], and starts the guest for it.
type InnerEngine struct {
	// VolumeBytes limits that volume, unless it is 0.
	VolumeBytes int64 `json:"volume_bytes,omitempty"`
	// Optional lets the sandbox go without, where it cannot be had.
	Optional bool `json:"optional,omitempty"`
}

//go:embed inner_engine.sh
var innerEngineScript string

// startInnerEngine returns once the engine answers, so that kits' steps can use
// it. Only a new sandbox fails with it.
func (s *Sandbox) startInnerEngine(ctx context.Context, guest *client.Client, isNew bool, report func(Progress)) error {
	engine := s.config.Instance.Docker
	if engine == nil {
		return nil
	}
	report(Progress{Kind: ProgressStep, Text: "Starting the Docker engine inside"})
	env, err := s.environment(nil)
	if err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, innerEngineTimeout)
	defer cancel()
	output := &outputLines{report: func(Progress) {}}
	code, err := guest.Run(limited, protocol.ProcessSpec{
		Command: []string{"sh", "-c", innerEngineScript, "sh", protocol.BinaryPath, protocol.RuntimePath, protocol.OwnAddress},
		Env:     env, User: "0", Dir: "/",
	}, output)
	const notInstalled = 127
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		err = fmt.Errorf("start the Docker engine inside: %w", err)
	case code == notInstalled:
		err = hint.With(errors.New("the image has no Docker engine to start inside"), "use a -docker template, or an image with dockerd, docker and runc")
	case code != 0:
		err = hint.With(errors.New("the Docker engine inside did not start"+lastLines(output.last())), "if that does not say why, check that the image's dockerd works under `docker run --privileged`")
	}
	if err != nil && (engine.Optional || !isNew) {
		report(Progress{Kind: ProgressWarning, Text: err.Error()})
		return nil
	}
	return err
}

// bootCompanions is for a sandbox that starts again: the user hears only of trouble.
func (s *Sandbox) bootCompanions(ctx context.Context, guest *client.Client) error {
	warn := func(progress Progress) {
		if progress.Kind == ProgressWarning {
			s.Notify(progress)
		}
	}
	if err := s.startInnerEngine(ctx, guest, false, warn); err != nil {
		return err
	}
	return s.startServices(ctx, guest, false, warn)
}

// companionPatience is the longest that bootCompanions waits for what it starts.
func (i Instance) companionPatience() time.Duration {
	patience := time.Duration(len(i.Services)) * listenPatience
	if i.Docker != nil {
		patience += innerEngineTimeout
	}
	return patience
}
