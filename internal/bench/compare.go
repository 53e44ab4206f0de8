package main

import (
	"cmp"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"time"
)

const mebibyte = 1 << 20

// sample does the work once, checks it, and returns its figure.
type sample func() (float64, error)

// comparison is one piece of work, done by sbx and by a peer.
type comparison struct {
	work, peerName, unit string
	ours, peer           sample
	warmUp, rounds       int
	peerFirst            bool
	// One of these bounds the ratio of our median to the peer's.
	atMost, atLeast float64
}

// compare prints a row for each comparison.
func (b *bench) compare(comparisons ...comparison) error {
	for _, c := range comparisons {
		turns := []sample{c.ours, c.peer}
		if c.peerFirst {
			slices.Reverse(turns)
		}
		figures, err := b.medians(c.warmUp, c.rounds, turns...)
		if err != nil {
			return fmt.Errorf("%s: %w", c.work, err)
		}
		if c.peerFirst {
			slices.Reverse(figures)
		}
		ratio := figures[0] / figures[1]
		target, met := fmt.Sprint("at most ", c.atMost), ratio <= c.atMost
		if c.atLeast > 0 {
			target, met = fmt.Sprint("at least ", c.atLeast), ratio >= c.atLeast
		}
		b.row(c.work, figure(figures[0], c.unit), c.peerName+", "+figure(figures[1], c.unit), fmt.Sprintf("%.2f", ratio), target, met)
	}
	return nil
}

// under prints a row that has a limit and no peer.
func (b *bench) under(work string, value, limit float64, unit string) {
	b.row(work, figure(value, unit), "", "", fmt.Sprint("under ", limit, " ", unit), value < limit)
}

// note prints a row that has no target.
func note(work string, value float64, unit string) {
	fmt.Printf("| %s | %s |  |  |  |  |\n", work, figure(value, unit))
}

func (b *bench) row(work, ours, peer, ratio, target string, met bool) {
	verdict := "yes"
	if b.shrink > 1 {
		verdict = "not judged"
	} else if !met {
		verdict = "no"
		b.missed = errors.Join(b.missed, fmt.Errorf("%s missed its target", work))
	}
	fmt.Printf("| %s | %s | %s | %s | %s | %s |\n", work, ours, peer, ratio, target, verdict)
}

func figure(value float64, unit string) string {
	if value < 100 {
		return fmt.Sprintf("%.1f %s", value, unit)
	}
	return fmt.Sprintf("%.0f %s", value, unit)
}

// medians takes the samples in turns, so that all meet the same load.
func (b *bench) medians(warmUp, rounds int, samples ...sample) ([]float64, error) {
	rounds = cmp.Or(b.rounds, rounds)
	warmUp = min(warmUp, rounds-1)
	figures := make([][]float64, len(samples))
	for round := range warmUp + rounds {
		for side, take := range samples {
			value, err := take()
			if err != nil {
				return nil, err
			}
			if round >= warmUp {
				figures[side] = append(figures[side], value)
			}
		}
	}
	var medians []float64
	for _, values := range figures {
		slices.Sort(values)
		medians = append(medians, (values[(rounds-1)/2]+values[rounds/2])/2)
	}
	return medians, nil
}

func milliseconds(work func() error) (float64, error) {
	began := time.Now()
	err := work()
	return time.Since(began).Seconds() * 1000, err
}

// timed samples the milliseconds of a command that must succeed.
func timed(program func(...string) *exec.Cmd, args ...string) sample {
	return func() (float64, error) {
		return milliseconds(func() error {
			_, err := output(program(args...))
			return err
		})
	}
}

// rate turns the milliseconds of a transfer into MiB a second.
func rate(mebibytes int, transfer sample) sample {
	return func() (float64, error) {
		elapsed, err := transfer()
		return float64(mebibytes) * 1000 / elapsed, err
	}
}
