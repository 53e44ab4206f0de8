package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"testing"
)

// standInTest is as much of a test as the tests' cluster needs.
type standInTest struct {
	testing.TB
	bench    *bench
	cleanups []func()
	failure  error
}

// asTest runs work, and then what it has left to clean up.
func (b *bench) asTest(work func(*standInTest) error) error {
	t := &standInTest{bench: b}
	t.run(func() { t.failure = errors.Join(work(t), t.failure) })
	for _, cleanup := range slices.Backward(t.cleanups) {
		t.run(cleanup)
	}
	return t.failure
}

// run gives a step a goroutine that Fatalf can end.
func (t *standInTest) run(step func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		step()
	}()
	<-done
}

func (t *standInTest) Helper()                  {}
func (t *standInTest) Context() context.Context { return t.bench.ctx }
func (t *standInTest) Cleanup(step func())      { t.cleanups = append(t.cleanups, step) }
func (t *standInTest) Fatal(args ...any)        { t.Fatalf("%s", fmt.Sprint(args...)) }

func (t *standInTest) Skipf(format string, args ...any) { t.Fatalf(format, args...) }

func (t *standInTest) Errorf(format string, args ...any) {
	t.failure = errors.Join(t.failure, fmt.Errorf(format, args...))
}

func (t *standInTest) Fatalf(format string, args ...any) {
	t.Errorf(format, args...)
	runtime.Goexit()
}

func (t *standInTest) TempDir() string {
	folder, err := os.MkdirTemp(t.bench.scratch, "")
	if err != nil {
		t.Fatal(err)
	}
	return folder
}
