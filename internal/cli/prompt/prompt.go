// Package prompt asks the user questions on a terminal.
package prompt

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/sbx/sbx/internal/cli/interrupt"
	"github.com/sbx/sbx/internal/cli/terminal"
)

// ErrNoAnswer means that the input ended first.
var ErrNoAnswer = errors.New("no answer was given")

// The keys that a hidden prompt acts on.
const (
	keyInterrupt = 0x03
	keyEOF       = 0x04
	keyBackspace = 0x08
	keyKillLine  = 0x15
	keyDelete    = 0x7f
)

// Prompter asks on Out and reads In. It never reads past the answer, since what
// follows belongs to the agent. Once a context has ended a question, In must
// not be read again.
type Prompter struct {
	In  io.Reader
	Out io.Writer
}

// Confirm asks a question whose default answer is no.
func (p Prompter) Confirm(ctx context.Context, question string) (bool, error) {
	for {
		answer, err := p.Line(ctx, question+" [y/N] ")
		if err != nil {
			return false, err
		}
		switch strings.ToLower(answer) {
		case "y", "yes":
			return true, nil
		case "", "n", "no":
			return false, nil
		}
		fmt.Fprintln(p.Out, "Answer y or n.")
	}
}

// Option is one answer to [Prompter.Choose].
type Option struct{ Label, Detail string }

// Choose returns the index of the option picked by number or label. Enter picks fallback.
func (p Prompter) Choose(ctx context.Context, question string, options []Option, fallback int) (int, error) {
	fmt.Fprintln(p.Out, question)
	for i, option := range options {
		fmt.Fprintf(p.Out, "  %d. %-12s %s\n", i+1, option.Label, option.Detail)
	}
	for {
		answer, err := p.Line(ctx, fmt.Sprintf("Choose 1-%d [%d]: ", len(options), fallback+1))
		if err != nil || answer == "" {
			return fallback, err
		}
		for i, option := range options {
			if answer == strconv.Itoa(i+1) || strings.EqualFold(answer, option.Label) {
				return i, nil
			}
		}
	}
}

// Hidden reads a line without showing it, and restores echo however it ends.
func (p Prompter) Hidden(ctx context.Context, label string) (string, error) {
	// Raw mode comes first so that a quick paste is not echoed, and it lifts the
	// kernel's limit on the length of a line.
	restore, err := terminal.Raw(p.In)
	if err != nil {
		return "", err
	}
	defer fmt.Fprintln(p.Out)
	defer restore()
	fmt.Fprint(p.Out, label)
	return p.read(ctx)
}

// Line asks for a line of text.
func (p Prompter) Line(ctx context.Context, question string) (string, error) {
	fmt.Fprint(p.Out, question)
	answer, err := p.read(ctx)
	if err != nil {
		fmt.Fprintln(p.Out)
	}
	return strings.TrimSpace(answer), err
}

func (p Prompter) read(ctx context.Context) (string, error) {
	type result struct {
		line string
		err  error
	}
	done := make(chan result, 1)
	go func() {
		line, err := readLine(p.In)
		done <- result{line, err}
	}()
	select {
	case <-ctx.Done():
		return "", context.Cause(ctx)
	case r := <-done:
		return r.line, r.err
	}
}

func readLine(in io.Reader) (string, error) {
	var line []byte
	for key := make([]byte, 1); ; {
		if _, err := io.ReadFull(in, key); err != nil {
			return "", ErrNoAnswer
		}
		switch key[0] {
		case '\r', '\n':
			return string(line), nil
		case keyInterrupt:
			return "", interrupt.Error{Signal: syscall.SIGINT}
		case keyEOF:
			if len(line) == 0 {
				return "", ErrNoAnswer
			}
		case keyBackspace, keyDelete:
			_, size := utf8.DecodeLastRune(line)
			line = line[:len(line)-size]
		case keyKillLine:
			line = nil
		default:
			line = append(line, key[0])
		}
	}
}
