// Package logfile reads the end of a log that rotates, and follows it.
package logfile

import (
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"time"
)

const pollEvery = 100 * time.Millisecond

// All is the [Reader.Tail] that gives every line.
const All = -1

// Reader describes one reading of a log. A missing file is an empty one.
type Reader struct {
	Path string
	// Rotated lists the files that the log has had before, oldest first.
	Rotated []string
	// Tail is how many of the existing lines to give.
	Tail int
	// Follow, unless nil, is asked whenever there is nothing more to read, and
	// says whether to wait for more.
	Follow func() bool
}

// Lines gives emit each whole line, without its line break.
func (r Reader) Lines(ctx context.Context, emit func(line string) error) error {
	var last []string
	keep := emit
	if r.Tail != All {
		keep = func(line string) error {
			if last = append(last, line); len(last) > r.Tail {
				last = last[1:]
			}
			return nil
		}
	}
	current := &source{path: r.Path}
	defer current.close()
	for _, path := range r.Rotated {
		old := &source{path: path}
		err := old.drain(keep)
		if old.close(); err != nil {
			return err
		}
	}
	if err := current.drain(keep); err != nil {
		return err
	}
	for _, line := range last {
		if err := emit(line); err != nil {
			return err
		}
	}
	for r.Follow != nil && r.Follow() {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pollEvery):
		}
		// Asked first, so that the old file's last lines are read before it is left.
		rotated := current.rotated()
		if err := current.drain(emit); err != nil {
			return err
		}
		if rotated {
			current.close()
			if err := current.drain(emit); err != nil {
				return err
			}
		}
	}
	return nil
}

// source is a file that may still grow, or not exist yet.
type source struct {
	path    string
	file    *os.File
	lines   *bufio.Reader
	partial string
}

func (s *source) drain(emit func(string) error) error {
	if s.file == nil {
		file, err := os.Open(s.path)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
		s.file, s.lines = file, bufio.NewReader(file)
	}
	for {
		text, err := s.lines.ReadString('\n')
		text, s.partial = s.partial+text, ""
		if errors.Is(err, io.EOF) {
			s.partial = text
			return nil
		} else if err != nil {
			return err
		}
		if err := emit(text[:len(text)-1]); err != nil {
			return err
		}
	}
}

func (s *source) rotated() bool {
	if s.file == nil {
		return false
	}
	open, err := s.file.Stat()
	named, missing := os.Stat(s.path)
	return err == nil && missing == nil && !os.SameFile(open, named)
}

func (s *source) close() {
	if s.file != nil {
		_ = s.file.Close() // it was only read
	}
	s.file, s.partial = nil, ""
}
