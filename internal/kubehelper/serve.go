package kubehelper

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/placement"
	"github.com/sbx/sbx/sandbox"
)

// Opener returns a target's back end, with the cluster that it resolves to, for the
// length of a call. fresh asks for proof that the cluster answers.
type Opener func(ctx context.Context, target placement.Target, fresh bool) (_ Backend, _ placement.Cluster, release func(), _ error)

// Serve answers calls until the listener is closed.
func Serve(listener net.Listener, open Opener) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // out of descriptors, for now
			time.Sleep(20 * time.Millisecond)
			continue
		}
		go serve(newLine(conn), open)
	}
}

type askInContext struct{}

// Guest asks the daemon, during a call, for the guest of an architecture.
func Guest(ctx context.Context, arch string) (string, error) {
	return ctx.Value(askInContext{}).(func(string) (string, error))(arch)
}

func serve(daemon line, open Opener) {
	defer daemon.Close()
	var asked call
	if daemon.receive(&asked) != nil {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if asked.Method != "Relay" { // which returns at once, and whose bytes follow
		ctx = converse(ctx, cancel, daemon)
	}
	backend, cluster, release, err := open(ctx, asked.Target, asked.Method == "Connect")
	if err != nil {
		_ = daemon.send(answer{Failure: describe(err)})
		return
	}
	var result answer
	var relay io.ReadWriteCloser
	switch {
	case asked.Method == "Connect":
		result = answer{Cluster: cluster, Engine: backend.Engine(), Lacks: backend.Lacks()}
	case backend.Engine().ID != asked.EngineID:
		err = hint.With(fmt.Errorf("%s is no longer the one that it was", asked.Target), "put the kubeconfig back, or give the sandbox up with `sbx rm -f`")
	case asked.Method == "Relay":
		relay, err = backend.Relay(ctx, asked.Name)
	default:
		result, err = perform(ctx, backend, asked)
	}
	release()
	result.Failure = describe(err)
	_ = daemon.send(result) // a daemon that has left needs none
	if relay != nil {
		go func() {
			_, _ = io.Copy(relay, daemon)
			_ = relay.Close()
		}()
		_, _ = io.Copy(daemon.Conn, relay)
	}
}

// converse returns a context in which the back end can speak to the daemon, and cancels it when that leaves.
func converse(ctx context.Context, cancel context.CancelFunc, daemon line) context.Context {
	replies := make(chan answer, 1)
	go func() {
		defer cancel()
		for {
			var reply answer
			if daemon.receive(&reply) != nil {
				return
			}
			replies <- reply
		}
	}()
	reporting := sandbox.WithReport(ctx, func(progress sandbox.Progress) { _ = daemon.send(answer{Progress: &progress}) })
	return context.WithValue(reporting, askInContext{}, func(arch string) (string, error) {
		_ = daemon.send(answer{NeedsGuest: arch}) // if that fails, so does the reading
		select {
		case reply := <-replies:
			if reply.Failure != nil {
				return "", reply.Failure
			}
			return reply.Text, nil
		case <-ctx.Done():
			return "", ctx.Err()
		}
	})
}

func perform(ctx context.Context, b Backend, asked call) (result answer, err error) {
	switch asked.Method {
	case "Image":
		result.Image, err = b.Image(ctx, asked.Name)
	case "Create":
		err = b.Create(ctx, asked.Instance)
	case "Start":
		err = b.Start(ctx, asked.Instance)
	case "Stop":
		err = b.Stop(ctx, asked.Name)
	case "Remove":
		err = b.Remove(ctx, asked.Name)
	case "States":
		result.States, err = b.States(ctx)
	case "Wait":
		result.Text, err = b.Wait(ctx, asked.Name)
	case "Snapshot":
		result.Image, err = b.Snapshot(ctx, asked.Instance)
	case "Prune":
		err = b.Prune(ctx, asked.Instance)
	case "StartingImage":
		result.Image, err = b.StartingImage(ctx, asked.Instance, asked.Image)
	case "Unenforced":
		result.Lines = b.Unenforced(asked.Instance)
	case "Keep":
		err = b.Keep(ctx, asked.Name)
	case "Causes":
		result.ByName, err = b.Causes(ctx)
	case "StoppedAt":
		result.Time, err = b.StoppedAt(ctx, asked.Name)
	case "Holdings":
		result.ByName, err = b.Holdings(ctx)
	default:
		err = fmt.Errorf("the Kubernetes helper has no call %q", asked.Method)
	}
	return result, err
}
