// Command bench times sbx and a peer in turns, in one run, and prints their
// ratios. It exits 1 if a target is missed. Run it with `make bench`.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// comparison is one piece of work, done by sbx and by a peer.
type comparison struct {
	work, peerName string
	ours, peer     []string
	// target is the largest acceptable ratio of our median time to the peer's.
	target float64
}

func main() {
	binary := flag.String("sbx", "bin/sbx", "the binary to measure")
	rounds := flag.Int("rounds", 50, "how often to run each command")
	kitsOnly := flag.Bool("kits", false, "measure only the work on kits, which needs no engine")
	flag.Parse()
	if err := run(*binary, max(*rounds, 1), *kitsOnly); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(binary string, rounds int, kitsOnly bool) error {
	scratch, err := os.MkdirTemp("", "sbx-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	if err := os.Setenv("SBX_HOME", filepath.Join(scratch, "state")); err != nil {
		return err
	}
	comparisons, err := prepareKits(binary, scratch)
	if err != nil {
		return err
	}
	if !kitsOnly {
		defer func() {
			_, _ = output(binary, "rm", "--all", "--force") // a failure before this one matters more
			_, _ = output(binary, "daemon", "stop")
		}()
		inSandbox, err := prepareSandbox(binary, scratch)
		if err != nil {
			return err
		}
		comparisons = append(inSandbox, comparisons...)
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "WORK (median of %d)\tSBX\tPEER\t\tRATIO\tTARGET\n", rounds)
	var missed error
	for _, c := range comparisons {
		ours, peer, err := medians(c, rounds)
		if err != nil {
			return err
		}
		ratio := ours.Seconds() / peer.Seconds()
		fmt.Fprintf(table, "%s\t%.1f ms\t%s\t%.1f ms\t%.2f\tat most %.2f\n", c.work, ours.Seconds()*1000, c.peerName, peer.Seconds()*1000, ratio, c.target)
		if ratio > c.target {
			missed = errors.Join(missed, fmt.Errorf("%s missed its target", c.work))
		}
	}
	return errors.Join(table.Flush(), missed)
}

func prepareSandbox(binary, scratch string) ([]comparison, error) {
	workspace := filepath.Join(scratch, "workspace")
	if err := os.Mkdir(workspace, 0o755); err != nil {
		return nil, err
	}
	fmt.Fprintln(os.Stderr, "Creating a sandbox. The first time, this builds the local template.")
	if _, err := output(binary, "create", "shell", workspace, "--name", "bench", "--pull", "never"); err != nil {
		return nil, err
	}
	container, err := containerOf(binary)
	return []comparison{{
		work: "sbx exec SB true", ours: []string{binary, "exec", "bench", "true"},
		peerName: "docker exec", peer: []string{"docker", "exec", container, "true"}, target: 0.5,
	}}, err
}

// containerOf finds the container of the home's only sandbox.
func containerOf(binary string) (string, error) {
	listing, err := output(binary, "ls", "--json")
	if err != nil {
		return "", err
	}
	var sandboxes []struct{ ID string }
	if err := json.Unmarshal([]byte(listing), &sandboxes); err != nil || len(sandboxes) != 1 {
		return "", fmt.Errorf("expected one sandbox in: %s", listing)
	}
	return output("docker", "ps", "--quiet", "--filter", "label=sbx.sandbox="+sandboxes[0].ID)
}

// medians runs both commands in turns, so that both meet the same load.
func medians(c comparison, rounds int) (ours, peer time.Duration, err error) {
	const warmUp = 3
	var times [2][]time.Duration
	for round := range warmUp + rounds {
		for side, command := range [][]string{c.ours, c.peer} {
			began := time.Now()
			if _, err := output(command...); err != nil {
				return 0, 0, err
			}
			if round >= warmUp {
				times[side] = append(times[side], time.Since(began))
			}
		}
	}
	slices.Sort(times[0])
	slices.Sort(times[1])
	return times[0][rounds/2], times[1][rounds/2], nil
}

func output(command ...string) (string, error) {
	var stderr strings.Builder
	process := exec.Command(command[0], command[1:]...)
	process.Stderr = &stderr
	stdout, err := process.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", strings.Join(command, " "), err, stderr.String())
	}
	return strings.TrimSpace(string(stdout)), nil
}
