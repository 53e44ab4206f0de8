package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
)

const slowKit = `schemaVersion: "2"
kind: mixin
name: slow
setup:
  install:
    - command: 'sleep %d && cat /proc/sys/kernel/random/uuid >/opt/stamp'
`

// measureCache knows a reused install by the random stamp that it left.
func measureCache(b *bench) (err error) {
	seconds, kit := b.shrunk(10), filepath.Join(b.scratch, "kit")
	empty := func() error { return errors.Join(b.do("rm", "--all", "--force"), b.do("prune", "--cache")) }
	defer func() {
		b.ctx = context.WithoutCancel(b.ctx)
		err = errors.Join(err, empty())
	}()
	// A plain sandbox first, so that no round pays for the daemon or the template.
	if err := errors.Join(writeFiles(kit, map[string]string{"spec.yaml": fmt.Sprintf(slowKit, seconds)}), b.create(box)); err != nil {
		return err
	}
	create := func(name string) (elapsed float64, stamp string, err error) {
		if elapsed, err = milliseconds(func() error { return b.create(name, "--kit", kit, "--cache", "--yes") }); err == nil {
			stamp, err = output(b.sbx("exec", name, "cat", "/opt/stamp"))
		}
		return elapsed, stamp, err
	}
	var installed string
	first := func() (elapsed float64, err error) {
		if err = empty(); err == nil {
			elapsed, installed, err = create("first")
		}
		return elapsed, err
	}
	second := func() (float64, error) {
		elapsed, stamp, err := create("second")
		if err == nil && (stamp == "" || stamp != installed) {
			err = fmt.Errorf("the second sandbox has the stamp %q, not the first's %q", stamp, installed)
		}
		return elapsed, err
	}
	return b.compare(comparison{
		work: fmt.Sprintf("A second sandbox with `--cache`, install of %d s", seconds), ours: second,
		peerName: "the first", peer: first, peerFirst: true, unit: "ms", rounds: 3, atMost: 0.1,
	})
}
