package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/sbx/sbx/internal/guest/client"
	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/internal/stream"
)

const killPatience = time.Second

// runTool runs one of the guest's tools as root, and has talk use its input and
// output. The tool ends with talk. A process of its own keeps its memory out of the guest's.
func runTool(ctx context.Context, guest *client.Client, talk func(io.ReadWriter) error, tool ...string) error {
	id, err := guest.Start(ctx, protocol.ProcessSpec{Command: append([]string{protocol.BinaryPath, protocol.Tool}, tool...), User: "0", Dir: "/", Stdin: true})
	if err != nil {
		return err
	}
	input, toInput := io.Pipe()
	output, toOutput := io.Pipe()
	running, abandon := context.WithCancel(ctx)
	defer abandon()
	context.AfterFunc(running, func() { _, _ = input.Close(), output.Close() })
	ended := make(chan error, 1)
	go func() {
		complaint := &outputLines{report: func(Progress) {}}
		dial := func(ctx context.Context) (io.ReadWriteCloser, error) { return guest.Attach(ctx, id) }
		code, err := stream.Session{Dial: dial, Stdin: input, Stdout: toOutput, Stderr: complaint}.Run(running)
		if err != nil {
			limited, cancel := context.WithTimeout(context.WithoutCancel(ctx), killPatience)
			defer cancel()
			_ = guest.Kill(limited, id) // it may have ended
		} else if code != 0 {
			err = errors.New(plaintext.Line(strings.TrimPrefix(complaint.last(), "sbx-guest: ")))
			if complaint.last() == "" {
				err = errors.New("the sandbox's helper was killed, perhaps for lack of memory")
			}
		}
		_, _ = input.CloseWithError(err), toOutput.CloseWithError(err)
		ended <- err
	}()
	if err = talk(struct {
		io.Reader
		io.Writer
	}{output, toInput}); err != nil {
		abandon()
	}
	_, _ = toInput.Close(), output.Close()
	if failure := <-ended; ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err == nil {
		return failure
	}
	return err
}

// NotesRequest is what [Sandbox.Notes] is asked.
type NotesRequest = protocol.NotesRequest

// Notes is what [Sandbox.Notes] answers.
type Notes = protocol.Notes

// Notes reads or edits a folder of notes in a running sandbox, or returns
// [ErrStopped]. The answer is untrusted.
func (s *Sandbox) Notes(ctx context.Context, request NotesRequest) (notes Notes, err error) {
	guest, _ := s.link.current()
	if guest == nil {
		return notes, ErrStopped
	}
	ctx, cancel := context.WithTimeoutCause(ctx, guestTimeout, s.silent())
	defer cancel()
	err = runTool(ctx, guest, func(conn io.ReadWriter) error {
		if err := json.NewEncoder(conn).Encode(request); err != nil {
			return err
		}
		return json.NewDecoder(io.LimitReader(conn, protocol.MaxNotesAnswer)).Decode(&notes)
	}, protocol.ToolNotes)
	return notes, err
}
