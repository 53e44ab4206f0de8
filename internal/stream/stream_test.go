package stream

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
)

// recording is a connection that plays bytes and ignores what it is sent.
type recording struct{ io.Reader }

func (recording) Write(data []byte) (int, error) { return len(data), nil }
func (recording) Close() error                   { return nil }

var errGone = errors.New("gone")

func playOnce(data []byte) func(context.Context) (io.ReadWriteCloser, error) {
	played := false
	return func(context.Context) (io.ReadWriteCloser, error) {
		if played {
			return nil, errGone
		}
		played = true
		return recording{bytes.NewReader(data)}, nil
	}
}

func conversation() []byte {
	return slices.Concat(Encode(KindWelcome, Welcome{}), NewFrame(KindStdout, []byte("a")), NewFrame(99, []byte("?")), NewFrame(KindExit, []byte{7}))
}

func TestUnknownFramesAreSkipped(t *testing.T) {
	var output bytes.Buffer
	if code, err := (Session{Dial: playOnce(conversation()), Stdout: &output}).Run(t.Context()); code != 7 || err != nil || output.String() != "a" {
		t.Fatalf("code %d, error %v, output %q", code, err, &output)
	}
}

func TestConnectionsThatNeverAnswerEndTheSession(t *testing.T) {
	dial := func(context.Context) (io.ReadWriteCloser, error) { return recording{strings.NewReader("")}, nil }
	if _, err := (Session{Dial: dial}).Run(t.Context()); !errors.Is(err, errBroken) {
		t.Fatal(err)
	}
}

func FuzzReader(f *testing.F) {
	f.Add(conversation())
	f.Add([]byte{17, 255, 255, 255, 255})
	f.Fuzz(func(t *testing.T, data []byte) {
		var rebuilt []byte
		reader := NewReader(bytes.NewReader(data))
		for frame, err := reader.Next(); err == nil; frame, err = reader.Next() {
			rebuilt = append(rebuilt, NewFrame(frame.Kind(), frame.Payload())...)
		}
		if !bytes.HasPrefix(data, rebuilt) || len(reader.last) > headerSize+MaxPayload {
			t.Fatalf("%q became %q, with a buffer of %d", data, rebuilt, len(reader.last))
		}
	})
}

func FuzzSessionSurvivesAnyGuest(f *testing.F) {
	f.Add(conversation())
	f.Add([]byte(Encode(KindWelcome, Welcome{InputConsumed: 9, InputReceived: 1, Signals: 1 << 63})))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, err := Session{Dial: playOnce(data), Stdin: strings.NewReader("input")}.Run(t.Context())
		if err != nil && !errors.Is(err, errGone) && !errors.Is(err, ErrMalformed) && !errors.Is(err, ErrTakenOver) {
			t.Fatal(err)
		}
	})
}
