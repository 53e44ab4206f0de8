package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/sbx/sbx/internal/guest/client"
	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/kit"
)

const (
	keptLines     = 20
	maxLineBytes  = 1000
	maxTitleRunes = 70
)

// StepError is the failure of one of a kit's commands.
type StepError struct {
	Kit string
	// Step is the command's place in the kit, such as setup.install[0].
	Step string
	// Title is the step's description, or the start of its command.
	Title    string
	ExitCode int
	// Cause, if not nil, is what kept the command from reaching its own end.
	Cause error
	// Output holds the last lines that the command wrote. It is untrusted.
	Output string
	// Blocked lists the hosts that the proxy refused meanwhile, as host:port.
	Blocked []string
}

func (e *StepError) Error() string {
	outcome := fmt.Sprintf("failed with exit code %d", e.ExitCode)
	if errors.Is(e.Cause, context.Canceled) {
		outcome = "was interrupted"
	} else if e.Cause != nil {
		outcome = "did not finish: " + e.Cause.Error()
	}
	text := fmt.Sprintf("kit %s: %s (%s) %s", e.Kit, e.Step, e.Title, outcome)
	if output := strings.TrimSpace(e.Output); output != "" {
		text += "\nLast output:\n  " + strings.ReplaceAll(output, "\n", "\n  ")
	}
	if len(e.Blocked) > 0 {
		text += "\nBlocked hosts: " + strings.Join(e.Blocked, ", ")
	}
	return text
}

func (e *StepError) Unwrap() error { return e.Cause }

// Hint returns the user's next step.
func (e *StepError) Hint() string {
	if errors.Is(e.Cause, ErrCommandNotFound) {
		return fmt.Sprintf("use a template that has that program, or fix %s in kit %s", e.Step, e.Kit)
	}
	if len(e.Blocked) == 0 && e.Cause != nil {
		return cmp.Or(hint.Of(e.Cause), "run the command again to start afresh")
	}
	if len(e.Blocked) == 0 {
		return fmt.Sprintf("fix %s in kit %s, then try again", e.Step, e.Kit)
	}
	return "if the step needs those hosts, add them to permissions.network.allow in the kit, or run: " +
		plaintext.ShellWords("sbx", "policy", "allow", "network", strings.Join(e.Blocked, ","))
}

func (s *Sandbox) install(ctx context.Context, guest *client.Client, steps []kit.InstallStep, report func(Progress)) error {
	began := time.Now() // an earlier step may have hidden a blocked download
	position := map[string]int{}
	for _, step := range steps {
		failure := &StepError{
			Kit: step.Kit, Step: fmt.Sprintf("setup.install[%d]", position[step.Kit]), Title: stepTitle(step.Description, step.Command),
		}
		position[step.Kit]++
		report(Progress{Kind: ProgressStep, Text: step.Kit + ": " + failure.Title})
		env, err := s.environment(nil)
		if err != nil {
			return err
		}
		output := &outputLines{report: report}
		log := s.newStepLog(step.Kit, failure.Step)
		log.begin(failure.Title)
		log.flush()
		failure.ExitCode, failure.Cause = guest.Run(ctx, protocol.ProcessSpec{
			Command: []string{"sh", "-c", step.Command}, Env: env, User: step.User, Dir: cmp.Or(s.config.Image.WorkingDir, "/"),
		}, io.MultiWriter(output, log))
		log.end(failure.ExitCode)
		log.flush()
		if failure.Cause != nil || failure.ExitCode != 0 {
			failure.Output, failure.Blocked = output.last(), s.host.BlockedHosts(context.WithoutCancel(ctx), began)
			return failure
		}
	}
	return nil
}

func (s *Sandbox) runStartup(ctx context.Context, guest *client.Client) error {
	env, err := s.environment(nil)
	if err != nil {
		return err
	}
	s.syncCredentialFiles(ctx, guest)
	s.linkSkills(ctx, guest)
	var steps []protocol.StartupStep
	for _, step := range s.config.Plan.Startup {
		steps = append(steps, protocol.StartupStep{
			ProcessSpec: protocol.ProcessSpec{Command: step.Command, Env: env, User: step.User, Dir: s.config.Workspace()},
			Background:  step.Background,
		})
	}
	s.mu.Lock()
	s.bootedAt, s.failuresShown = time.Now(), 0
	s.mu.Unlock()
	if err := guest.Startup(ctx, steps); err != nil {
		return fmt.Errorf("run the startup commands: %w", err)
	}
	s.link.markBooted(guest)
	s.logStartup()
	return nil
}

// StartupFailures returns the startup commands and setup files that have failed
// since the last call. It waits up to wait for the commands to end.
func (s *Sandbox) StartupFailures(ctx context.Context, wait time.Duration) ([]*StepError, error) {
	steps := s.config.Plan.Startup
	guest, booted := s.link.current()
	s.mu.Lock()
	failures := s.unwritten
	s.unwritten = nil
	s.mu.Unlock()
	if !booted || len(steps) == 0 {
		return failures, nil
	}
	ctx, cancel := context.WithTimeout(ctx, wait+guestTimeout)
	defer cancel()
	status, err := guest.StartupStatus(ctx, wait)
	if err != nil {
		return failures, err
	}
	all := status.Failures[:min(len(status.Failures), len(steps))]
	s.mu.Lock()
	unseen, since := all[min(s.failuresShown, len(all)):], s.bootedAt
	s.failuresShown = max(s.failuresShown, len(all))
	s.mu.Unlock()

	for _, failure := range unseen {
		if failure.Index < 0 || failure.Index >= len(steps) {
			continue
		}
		step, position := steps[failure.Index], 0
		for _, earlier := range steps[:failure.Index] {
			if earlier.Kit == step.Kit {
				position++
			}
		}
		output := &outputLines{report: func(Progress) {}}
		_, _ = output.Write([]byte(failure.Output))
		failures = append(failures, &StepError{
			Kit: step.Kit, Step: fmt.Sprintf("setup.startup[%d]", position),
			Title:    stepTitle(step.Description, plaintext.ShellWords(step.Command...)),
			ExitCode: failure.ExitCode, Output: output.last(), Blocked: s.host.BlockedHosts(ctx, since),
		})
	}
	return failures, nil
}

func stepTitle(description, command string) string {
	// Comments and shell options at the top say nothing of what a script does.
	for strings.HasPrefix(command, "#") || strings.HasPrefix(command, "set -") {
		_, rest, _ := strings.Cut(command, "\n")
		if strings.TrimSpace(rest) == "" {
			break
		}
		command = strings.TrimSpace(rest)
	}
	title := []rune(strings.Join(strings.Fields(cmp.Or(description, command)), " "))
	if len(title) > maxTitleRunes {
		return string(title[:maxTitleRunes-1]) + "…"
	}
	return string(title)
}

// outputLines reports a command's output line by line and keeps its end.
type outputLines struct {
	report  func(Progress)
	partial []byte
	kept    []string
	// each, if not nil, is given every line.
	each func(string)
}

func (o *outputLines) Write(data []byte) (int, error) {
	newest := ""
	for rest := data; len(rest) > 0; {
		end := bytes.IndexAny(rest, "\r\n")
		if end < 0 {
			o.extend(rest)
			break
		}
		o.extend(rest[:end])
		newest, rest = cmp.Or(o.endLine(), newest), rest[end+1:]
	}
	if newest != "" {
		o.report(Progress{Kind: ProgressOutput, Text: newest})
	}
	return len(data), nil
}

func (o *outputLines) extend(data []byte) {
	o.partial = append(o.partial, data[:min(len(data), maxLineBytes-len(o.partial))]...)
}

func (o *outputLines) endLine() string {
	line := strings.TrimRight(strings.ToValidUTF8(string(o.partial), "?"), " \t")
	o.partial = o.partial[:0]
	if line != "" {
		o.kept = append(o.kept[max(0, len(o.kept)-keptLines+1):], line)
		if o.each != nil {
			o.each(line)
		}
	}
	return line
}

func (o *outputLines) last() string {
	o.endLine()
	return strings.Join(o.kept, "\n")
}
