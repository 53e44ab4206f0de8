// Package transfer has what fetching from git and from registries share:
// retries, a guard against silent servers, and progress.
package transfer

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"syscall"
	"time"
)

const (
	attempts  = 4
	firstWait = 250 * time.Millisecond
)

var (
	// ErrOffline says that a step needs the network.
	ErrOffline = errors.New("sbx is offline")
	// ErrNotFound says that the server has no such repository, tag or commit.
	ErrNotFound = errors.New("kit not found")
)

// Observer hears how a transfer goes. Both functions are required.
type Observer struct {
	// Moved reports bytes so far. Total is 0 if unknown.
	Moved func(done, total int64)
	// Retrying reports the failure that is about to be tried again.
	Retrying func(cause error)
}

type transientError struct{ error }

func (e transientError) Unwrap() error { return e.error }

// Transient marks err as worth another attempt.
func Transient(err error) error { return transientError{err} }

// TransientStatus reports whether an HTTP status is worth another attempt.
func TransientStatus(status int) bool {
	return status == http.StatusRequestTimeout || status == http.StatusTooManyRequests || (status >= 500 && status != http.StatusNotImplemented)
}

// Retry calls attempt until it succeeds, fails for good, or has failed four times.
func (o Observer) Retry(ctx context.Context, attempt func() error) error {
	for count, wait := 1, firstWait; ; count, wait = count+1, wait*3 {
		err := attempt()
		switch {
		case err != nil && ctx.Err() != nil:
			return ctx.Err()
		case err == nil || count == attempts || !isTransient(err):
			return err
		}
		o.Retrying(err)
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func isTransient(err error) bool {
	var name *net.DNSError
	if errors.As(err, &name) {
		return name.IsTemporary || name.IsTimeout
	}
	var network net.Error
	return errors.As(err, &transientError{}) || (errors.As(err, &network) && network.Timeout()) ||
		errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// Count returns a reader that reports what passes through it.
func (o Observer) Count(from io.Reader, before, total int64) io.Reader {
	return watchedReader{from, func(n int) {
		before += int64(n)
		o.Moved(before, total)
	}}
}

type watchedReader struct {
	io.Reader
	moved func(int)
}

func (r watchedReader) Read(into []byte) (int, error) {
	n, err := r.Reader.Read(into)
	if n > 0 {
		r.moved(n)
	}
	return n, err
}

// IsLoopback reports whether host, which has no port, is this machine.
func IsLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || (err == nil && address.IsLoopback())
}
