// Command bench times sbx and a peer in turns, in one run, and prints their
// ratios. It exits 1 if a target is missed or a check fails. Run it with
// `make bench`; docs/benchmarks.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

// group is a few rows that share their set-up.
type group struct {
	name    string
	engine  bool
	measure func(*bench) error
}

var groups = []group{
	{"exec", true, measureExec},
	{"run", true, measureRun},
	{"stream", true, measureStreams},
	{"cp", true, measureCopies},
	{"proxy", true, measureProxy},
	{"policy", false, measurePolicy},
	{"cache", true, measureCache},
	{"memory", true, measureMemory},
	{"snapshot", true, measureSnapshots},
	{"scale", true, measureScale},
	{"cluster", true, measureCluster},
	{"sessions", true, measureSessions},
	{"kits", false, measureKits},
}

type options struct {
	binary, only   string
	rounds, shrink int
}

func main() {
	var err error
	if len(os.Args) > 1 && os.Args[1] == loadCommand {
		err = runLoad(os.Args[2:])
	} else {
		var o options
		flag.StringVar(&o.binary, "sbx", "bin/sbx", "the binary to measure")
		flag.StringVar(&o.only, "only", groupNames(), "the groups of rows to measure")
		flag.IntVar(&o.rounds, "rounds", 0, "how often to measure each row (default: each row's own number)")
		flag.IntVar(&o.shrink, "shrink", 1, "divide sizes, counts and durations by this; targets are then not judged")
		flag.Parse()
		err = run(o)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func groupNames() string {
	var names []string
	for _, g := range groups {
		names = append(names, g.name)
	}
	return strings.Join(names, ",")
}

func run(o options) error {
	if o.rounds < 0 || o.shrink < 1 || flag.NArg() > 0 {
		return errors.New("-rounds and -shrink take a positive number, and there are no arguments; see -help")
	}
	var chosen []group
	for name := range strings.SplitSeq(o.only, ",") {
		i := slices.IndexFunc(groups, func(g group) bool { return g.name == name })
		if i < 0 {
			return fmt.Errorf("-only: there is no group %q; choose from %s", name, groupNames())
		}
		chosen = append(chosen, groups[i])
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	fmt.Println("| Work | sbx | Peer | Ratio | Target | Met |\n|---|---|---|---|---|---|")
	var failures error
	for _, g := range chosen {
		began := time.Now()
		if err := measureGroup(ctx, o, g); err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", g.name, err))
		}
		if ctx.Err() != nil {
			return errors.Join(failures, errors.New("interrupted"))
		}
		fmt.Fprintf(os.Stderr, "(%s took %.0f s)\n", g.name, time.Since(began).Seconds())
	}
	return failures
}
