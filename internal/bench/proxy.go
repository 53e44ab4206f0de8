package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

const credentialKit = `schemaVersion: "2"
kind: mixin
name: bench
permissions: {network: {allow: [` + originName + `]}}
credentials:
  - service: bench
    apiKey:
      name: BENCH_KEY
      proxyManaged: true
      inject: [{domain: ` + originName + `, scheme: bearer}]
`

// route is a way to the origin through one proxy.
type route struct {
	origin *origin
	client func(args ...string) *exec.Cmd
	// logged counts the records in the proxy's log.
	logged func() (int64, error)
}

func measureProxy(b *bench) error {
	o, err := startOrigin()
	if err != nil {
		return err
	}
	defer o.Close()
	ours, err := b.routeFromSandbox(o)
	if err != nil {
		return err
	}
	s, err := startSquid(b, o)
	if err != nil {
		return err
	}
	defer s.stop()
	peer := route{o, func(args ...string) *exec.Cmd {
		command := b.command(b.clientProgram(), args...)
		command.Env = s.environment()
		return command
	}, s.logged}

	const reply = 1024
	busy := []string{"-clients", "16", "-for", (time.Duration(b.shrunk(1500)) * time.Millisecond).String()}
	reconnecting := append([]string{"-reconnect"}, busy...)
	download := b.shrunk(256)
	return b.compare(comparison{
		work: "Intercepted requests", ours: ours.perSecond(1, reply, busy...), peer: peer.perSecond(1, reply, busy...),
		peerName: "Squid", unit: "a second", warmUp: 1, rounds: 5, atLeast: 1.25,
	}, comparison{
		work: "New intercepted connections", ours: ours.perSecond(2, reply, reconnecting...), peer: peer.perSecond(2, reply, reconnecting...),
		peerName: "Squid", unit: "a second", rounds: 5, atLeast: 1.25,
	}, comparison{
		work: fmt.Sprintf("An intercepted download of %d MiB", download), ours: ours.download(download), peer: peer.download(download),
		peerName: "Squid", unit: "MiB/s", rounds: 5, atLeast: 3,
	})
}

// clientProgram is a copy of this program, at the same path in the sandbox.
func (b *bench) clientProgram() string { return filepath.Join(b.workspace, "client") }

// routeFromSandbox makes a sandbox that has the origin's key added to its
// requests, and sees that the key is scrubbed from replies.
func (b *bench) routeFromSandbox(o *origin) (route, error) {
	self, err := os.Executable()
	if err != nil {
		return route{}, err
	}
	kit := filepath.Join(b.scratch, "kit")
	setSecret := b.sbx("secret", "set", "bench")
	setSecret.Stdin = strings.NewReader(o.key + "\n")
	_, err = output(setSecret)
	err = errors.Join(err,
		expect(b.command("cp", self, b.clientProgram()), ""),
		writeFiles(kit, map[string]string{"spec.yaml": credentialKit}),
		writeFiles(b.scratch, map[string]string{"origin.pem": o.caPEM}),
		b.do("settings", "set", "network.extraCAs", fmt.Sprintf("[%q]", filepath.Join(b.scratch, "origin.pem"))),
		b.do("settings", "set", "network.hosts", fmt.Sprintf(`{%q: "127.0.0.1"}`, originName)),
		b.do("settings", "set", "proxy.sandbox", "direct"))
	if err != nil {
		return route{}, err
	}
	if err := b.create(box, "--kit", kit, "--yes"); err != nil {
		return route{}, err
	}
	echo, err := output(b.sbx("exec", box, "curl", "-fsS", o.url("echo")))
	if err == nil && (strings.Count(echo, echoMark) != 2 || strings.Contains(echo, o.key)) {
		err = fmt.Errorf("the key was not scrubbed from the reply %q", echo)
	}
	return route{o, func(args ...string) *exec.Cmd {
		return b.sbx(append([]string{"exec", box, b.clientProgram()}, args...)...)
	}, b.logged}, err
}

// logged sums the allowed requests and connections in `sbx policy log`.
func (b *bench) logged() (int64, error) {
	log, err := decode[struct{ Allowed []struct{ Count int64 } }](b.sbx("policy", "log", "--json"))
	var sum int64
	for _, host := range log.Allowed {
		sum += host.Count
	}
	return sum, err
}

// load runs the client. Each request must reach the origin with the key, and
// leave this many records in the log: one of its own, and one if it connects.
func (r route) load(records int64, size int, flags ...string) (loadResult, error) {
	before, err := r.logged()
	if err != nil {
		return loadResult{}, err
	}
	r.origin.authorized.Store(0)
	result, err := decode[loadResult](r.client(append([]string{loadCommand, "-url", r.origin.url(size), "-size", fmt.Sprint(size)}, flags...)...))
	if err != nil {
		return result, err
	}
	if seen := r.origin.authorized.Load(); seen != result.Requests {
		return result, fmt.Errorf("the origin saw the key in %d of %d requests", seen, result.Requests)
	}
	return result, eventually(func() error {
		after, err := r.logged()
		if err == nil && after-before < records*result.Requests {
			err = fmt.Errorf("%d requests left %d records in the log", result.Requests, after-before)
		}
		return err
	})
}

func (r route) perSecond(records int64, size int, flags ...string) sample {
	return func() (float64, error) {
		result, err := r.load(records, size, flags...)
		return float64(result.Requests) / result.Seconds, err
	}
}

func (r route) download(mebibytes int) sample {
	return rate(mebibytes, func() (float64, error) {
		result, err := r.load(1, mebibytes*mebibyte)
		return result.Seconds * 1000, err
	})
}
