//go:build linux

package guest_test

import (
	"bytes"
	"context"
	"flag"
	"io"
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"

	"github.com/sbx/sbx/internal/stream"
)

// fragile breaks after a number of bytes in either direction, mid-frame if need be.
type fragile struct {
	io.ReadWriteCloser
	readable, writable int
}

func (f *fragile) Read(data []byte) (int, error) {
	if f.readable == 0 {
		_ = f.Close()
	}
	n, err := f.ReadWriteCloser.Read(data[:min(len(data), f.readable)])
	f.readable -= n
	return n, err
}

func (f *fragile) Write(data []byte) (int, error) {
	n, err := f.ReadWriteCloser.Write(data[:min(len(data), f.writable)])
	if f.writable -= n; n < len(data) {
		_ = f.Close()
		return n, io.ErrClosedPipe
	}
	return n, err
}

func TestNoByteIsLostOrRepeatedAcrossBreaks(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		// Each check moves megabytes. Name a seed to run more.
		must(t, flag.Set("rapid.seed", "1"))
		must(t, flag.Set("rapid.checks", "20"))
	}
	s := newSandbox(t)
	budget := rapid.OneOf(rapid.IntRange(0, 200), rapid.IntRange(100_000, 900_000))
	rapid.Check(t, func(t *rapid.T) {
		input := make([]byte, rapid.IntRange(0, 12).Draw(t, "size")*200_003)
		_, _ = rand.NewChaCha8([32]byte{}).Read(input)
		breaks := rapid.SliceOfN(rapid.SliceOfN(budget, 2, 2), 1, 12).Draw(t, "breaks")
		replaceAt := rapid.IntRange(0, 24).Draw(t, "replaceAt")
		dial := s.start(shell("tee /dev/stderr; exit 3"))

		var stdout, stderr bytes.Buffer
		code, err := stream.Session{
			Dial: func(ctx context.Context) (io.ReadWriteCloser, error) {
				if len(breaks) == replaceAt {
					s.connect(nil)
				}
				conn, err := dial(ctx)
				if err == nil && len(breaks) > 0 {
					conn, breaks = &fragile{conn, breaks[0][0], breaks[0][1]}, breaks[1:]
				}
				return conn, err
			},
			Stdin: bytes.NewReader(input), Stdout: &stdout, Stderr: &stderr,
		}.Run(s.ctx)
		if code != 3 || err != nil || !bytes.Equal(stdout.Bytes(), input) || !bytes.Equal(stderr.Bytes(), input) {
			t.Fatalf("code %d, error %v; sent %d bytes, got %d and %d", code, err, len(input), stdout.Len(), stderr.Len())
		}
	})
}
