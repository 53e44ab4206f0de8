// Package terminal measures the user's terminal, lends it to a program in a
// sandbox, and puts it back as it was.
package terminal

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/term"
)

// The size that programs assume when a terminal does not report one.
const (
	defaultColumns = 80
	defaultRows    = 24
)

// Is reports whether a reader or writer is a terminal.
func Is(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Size measures the first of the streams that is a terminal with a size.
func Size(streams ...any) (columns, rows int) {
	for _, stream := range streams {
		if file, ok := stream.(*os.File); ok {
			if columns, rows, err := term.GetSize(int(file.Fd())); err == nil && columns > 0 && rows > 0 {
				return columns, rows
			}
		}
	}
	return defaultColumns, defaultRows
}

// Raw passes every key untouched and unechoed until restore is called. It does
// nothing to a stream that is not a terminal.
func Raw(stream any) (restore func(), err error) {
	if !Is(stream) {
		return func() {}, nil
	}
	fd := int(stream.(*os.File).Fd())
	state, err := term.MakeRaw(fd)
	if err != nil {
		return nil, fmt.Errorf("put the terminal in raw mode: %w", err)
	}
	return func() { _ = term.Restore(fd, state) }, nil // it fails only if the terminal has gone
}

// OnResize calls resized whenever the window changes size, until ctx ends. It
// also calls it once at the start, in case a change came before the watch.
func OnResize(ctx context.Context, resized func()) {
	changes := make(chan os.Signal, 1)
	signal.Notify(changes, syscall.SIGWINCH)
	go func() {
		defer signal.Stop(changes)
		for {
			resized()
			select {
			case <-ctx.Done():
				return
			case <-changes:
			}
		}
	}()
}
