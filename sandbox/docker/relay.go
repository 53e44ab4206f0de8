package docker

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/pkg/stdcopy"

	"github.com/sbx/sbx/internal/guest/protocol"
)

// Relay runs the guest's relay in the container, and returns its standard
// input and output. If the relay ends with a complaint, Read returns that.
func (b *Backend) Relay(ctx context.Context, key string) (io.ReadWriteCloser, error) {
	const action = "open a relay to the sandbox"
	containerID, err := b.find(ctx, key)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	exec, err := b.client.ContainerExecCreate(ctx, containerID, container.ExecOptions{
		User: guestUser, WorkingDir: guestFolder, Cmd: []string{protocol.BinaryPath, "relay"},
		AttachStdin: true, AttachStdout: true, AttachStderr: true,
	})
	if err != nil {
		return nil, b.explainInstance(action, err)
	}
	stream, err := b.attach(ctx, exec.ID)
	if err != nil {
		return nil, b.explainInstance(action, err)
	}
	return newRelay(stream), nil
}

// attach stops waiting when ctx ends, which the client does not do once it has dialled.
func (b *Backend) attach(ctx context.Context, execID string) (types.HijackedResponse, error) {
	type result struct {
		stream types.HijackedResponse
		err    error
	}
	attached := make(chan result)
	go func() {
		stream, err := b.client.ContainerExecAttach(ctx, execID, container.ExecAttachOptions{})
		select {
		case attached <- result{stream, err}:
		case <-ctx.Done():
			if err == nil {
				stream.Close()
			}
		}
	}()
	select {
	case r := <-attached:
		return r.stream, r.err
	case <-ctx.Done():
		return types.HijackedResponse{}, ctx.Err()
	}
}

type relay struct {
	stream types.HijackedResponse
	output *io.PipeReader
}

func newRelay(stream types.HijackedResponse) *relay {
	output, stdout := io.Pipe()
	go func() {
		var stderr headWriter
		_, err := stdcopy.StdCopy(stdout, &stderr, stream.Reader)
		if complaint := strings.TrimSpace(string(stderr)); err == nil && complaint != "" {
			err = fmt.Errorf("the sandbox's relay ended with %q", complaint)
		}
		stdout.CloseWithError(err)
	}()
	return &relay{stream: stream, output: output}
}

func (r *relay) Read(p []byte) (int, error)  { return r.output.Read(p) }
func (r *relay) Write(p []byte) (int, error) { return r.stream.Conn.Write(p) }

// CloseWrite ends the relay's input and leaves its output open.
func (r *relay) CloseWrite() error { return r.stream.CloseWrite() }

func (r *relay) Close() error {
	r.output.Close()
	return r.stream.Conn.Close()
}

// headWriter keeps the first KiB written to it.
type headWriter []byte

func (w *headWriter) Write(p []byte) (int, error) {
	*w = append(*w, p[:min(len(p), 1024-len(*w))]...)
	return len(p), nil
}
