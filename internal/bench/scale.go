package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sbx/sbx/internal/egresslog"
	"github.com/sbx/sbx/internal/home"
	"github.com/sbx/sbx/proxy"
)

const (
	// quickMilliseconds is the longest that a listing may take and still count as quick.
	quickMilliseconds = 200
	hostsPerSandbox   = 40
	loggedDomain      = ".example.test"
)

func measureScale(b *bench) error {
	count := max(b.shrunk(50), 2)
	records := max(b.shrunk(1_000_000), count*hostsPerSandbox)
	if err := b.createMany(count); err != nil {
		return err
	}
	all, err := b.sandboxes(count)
	if err != nil {
		return err
	}
	if err := b.fillLog(all, records); err != nil {
		return err
	}
	for _, listing := range []struct {
		// The output must have word this many times.
		command, word string
		times         int
	}{
		{"ls", "running", count},
		{"policy log", loggedDomain, count * hostsPerSandbox},
		{"policy log " + box, loggedDomain, hostsPerSandbox},
		{"policy log " + box + " --requests --limit 20", loggedDomain, 20},
	} {
		figures, err := b.medians(1, 15, func() (float64, error) {
			return milliseconds(func() error {
				text, err := output(b.sbx(strings.Fields(listing.command)...))
				if got := strings.Count(text, listing.word); err == nil && got != listing.times {
					err = fmt.Errorf("sbx %s printed %q %d times, not %d", listing.command, listing.word, got, listing.times)
				}
				return err
			})
		})
		if err != nil {
			return err
		}
		work := fmt.Sprintf("`sbx %s`, %d sandboxes and %d records", strings.Replace(listing.command, box, "SB", 1), count, records)
		b.under(work, figures[0], quickMilliseconds, "ms")
	}
	return nil
}

// createMany also reports what each sandbox after the first costs the daemon.
func (b *bench) createMany(count int) error {
	if err := b.create(box); err != nil {
		return err
	}
	daemon, err := b.daemonMemory()
	if err != nil {
		return err
	}
	one, err := b.whenIdle(daemon)
	if err != nil {
		return err
	}
	for i := 1; i < count; i++ {
		if err := b.create(fmt.Sprint(box, "-", i)); err != nil {
			return err
		}
	}
	many, err := b.whenIdle(daemon)
	if err == nil {
		b.under(fmt.Sprintf("The daemon's memory for each of %d more idle sandboxes", count-1), (many-one)/float64(count-1), 2, "MB")
	}
	return err
}

// fillLog writes with the daemon's own code while the daemon is stopped.
func (b *bench) fillLog(sandboxes []listed, records int) error {
	if err := errors.Join(b.do("settings", "set", "log.retentionRecords", fmt.Sprint(records)), b.do("daemon", "stop")); err != nil {
		return err
	}
	log, err := egresslog.Open(b.ctx, home.Home{Folder: b.state}.EgressDatabase(), func() int { return records })
	if err != nil {
		return err
	}
	// Sandboxes take turns in bursts, each of which visits every host.
	burst := max(records/len(sandboxes)/10, hostsPerSandbox)
	for i := 0; i < records && b.ctx.Err() == nil; i++ {
		from := sandboxes[i/burst%len(sandboxes)]
		log.Add(proxy.Record{
			ID: rand.Text(), Time: time.Now(), Duration: time.Millisecond, SandboxID: from.ID, Sandbox: from.Name,
			Host: fmt.Sprint("host", i%hostsPerSandbox, loggedDomain), Port: 443, Via: "forward",
			Method: "GET", Path: fmt.Sprint("/items/", i), Status: 200, Allowed: true, Rule: "example", BytesReceived: 1024,
		})
	}
	if err := log.Close(); err != nil {
		return err
	}
	logged, err := b.logged()
	if err == nil && logged != int64(records) {
		err = fmt.Errorf("the daemon counts %d records, not %d", logged, records)
	}
	return err
}
