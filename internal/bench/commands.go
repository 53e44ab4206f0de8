package main

import (
	"errors"
	"slices"
	"strings"
)

func measureExec(b *bench) error {
	container, err := b.createBox()
	if err != nil {
		return err
	}
	if err := expect(b.sbx("exec", box, "echo", "ran"), "ran"); err != nil {
		return err
	}
	return b.compare(comparison{
		work: "`sbx exec SB true`", ours: timed(b.sbx, "exec", box, "true"),
		peerName: "`docker exec`", peer: timed(b.docker, "exec", container, "true"),
		unit: "ms", warmUp: 3, rounds: 50, atMost: 0.35,
	})
}

// templateID returns the ID of the image that a shell sandbox gets.
func (b *bench) templateID() (string, error) {
	container, err := b.createBox()
	if err != nil {
		return "", err
	}
	image, err := output(b.docker("inspect", "--format", "{{.Image}}", container))
	// Left in place, this sandbox is the one that `sbx run` would enter.
	return image, errors.Join(err, b.do("rm", "--force", box))
}

func measureRun(b *bench) error {
	image, err := b.templateID()
	if err != nil {
		return err
	}
	if err := b.compareRun(image, 1); err != nil {
		return err
	}
	// An ordinary user cannot delete an unpacked image without sbx.
	return errors.Join(b.compareRun(image, 0.5, "--backend", "local"), b.do("template", "rm", "--backend", "local", image))
}

func (b *bench) compareRun(image string, atMost float64, flags ...string) error {
	args := func(script string) []string {
		return slices.Concat([]string{"run", "--rm"}, flags, []string{"shell", "--", "-c", script})
	}
	if err := expect(b.sbx(args("echo ran")...), "ran"); err != nil {
		return err
	}
	return b.compare(comparison{
		work: "`sbx " + strings.Join(args("true"), " ") + "`",
		ours: func() (float64, error) {
			elapsed, err := timed(b.sbx, args("true")...)()
			if err == nil {
				_, err = b.sandboxes(0)
			}
			return elapsed, err
		},
		peerName: "`docker run --rm`", peer: timed(b.docker, "run", "--rm", "--network", "none", "--entrypoint", "bash", image, "-c", "true"),
		unit: "ms", warmUp: 1, rounds: 15, atMost: atMost,
	})
}
