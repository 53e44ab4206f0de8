package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"
)

// flatMegabytes is the most that the daemon may grow and still count as flat.
const flatMegabytes = 10

func measureMemory(b *bench) error {
	o, err := startOrigin()
	if err != nil {
		return err
	}
	defer o.Close()
	proxied, err := b.routeFromSandbox(o)
	if err != nil {
		return err
	}
	daemon, err := b.daemonMemory()
	if err != nil {
		return err
	}
	idle, err := b.whenIdle(daemon)
	if err != nil {
		return err
	}
	b.under("The daemon's memory, idle with one sandbox", idle, 60, "MB")
	if err := b.guestMemory("The guest's memory, idle", "VmRSS"); err != nil {
		return err
	}
	small, large := b.shrunk(256), b.shrunk(5*1024)
	for _, way := range []struct {
		name     string
		transfer func(mebibytes int) (float64, error)
	}{
		{"`exec`", func(mebibytes int) (float64, error) { return streamOut(side{b.sbx, box}, mebibytes) }},
		{"the proxy", func(mebibytes int) (float64, error) { return proxied.download(mebibytes)() }},
	} {
		var peaks [2]float64
		for i, mebibytes := range []int{small, large} {
			if peaks[i], err = peak(daemon, func() (float64, error) { return way.transfer(mebibytes) }); err != nil {
				return err
			}
		}
		b.under(fmt.Sprintf("The daemon's growth from %d to %d MiB through %s", small, large, way.name), peaks[1]-peaks[0], flatMegabytes, "MB")
	}
	return b.guestMemory("The guest's peak memory, after those transfers", "VmHWM")
}

func (b *bench) guestMemory(work, field string) error {
	status, err := output(b.sbx("exec", box, "cat", "/proc/1/status"))
	if err != nil {
		return err
	}
	if name, _, _ := strings.Cut(status, "\n"); !strings.Contains(name, "sbx") {
		return fmt.Errorf("the sandbox's first process is not the guest: %s", name)
	}
	used, err := megabytes(status, field)
	if err == nil {
		b.under(work, used, 15, "MB")
	}
	return err
}

// daemonMemory samples the resident megabytes of the daemon that runs now.
func (b *bench) daemonMemory() (sample, error) {
	daemon, err := decode[struct{ PID int }](b.sbx("daemon", "status", "--json"))
	return func() (float64, error) {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", daemon.PID))
		if err != nil {
			return 0, err
		}
		return megabytes(string(status), "VmRSS")
	}, err
}

func (b *bench) whenIdle(memory sample) (float64, error) {
	time.Sleep(time.Duration(b.shrunk(2000)) * time.Millisecond)
	return memory()
}

// peak is the most memory seen while the work runs.
func peak(memory, work sample) (float64, error) {
	done := make(chan error, 1)
	go func() {
		_, err := work()
		done <- err
	}()
	var most float64
	for {
		now, err := memory()
		if err != nil {
			return 0, errors.Join(err, <-done)
		}
		most = max(most, now)
		select {
		case err := <-done:
			return most, err
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// megabytes reads a field of /proc/PID/status, in millions of bytes.
func megabytes(status, field string) (float64, error) {
	_, rest, _ := strings.Cut(status, "\n"+field+":")
	var kibibytes float64
	if _, err := fmt.Sscan(rest, &kibibytes); err != nil {
		return 0, fmt.Errorf("read %s of a process: %w", field, err)
	}
	return kibibytes * 1024 / 1e6, nil
}
