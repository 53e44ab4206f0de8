package kubernetes

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/sandbox"
)

// exec runs a command to its end. If that fails with a complaint, the error is that.
func (b *Backend) exec(ctx context.Context, pod, container string, stdin io.Reader, stdout io.Writer, command ...string) error {
	address := b.api.Core.Post().Namespace(b.namespace).Resource("pods").Name(pod).SubResource("exec").
		VersionedParams(&corev1.PodExecOptions{Container: container, Command: command, Stdin: stdin != nil, Stdout: true, Stderr: true}, b.api.Parameters).URL()
	current, badSocket := remotecommand.NewWebSocketExecutor(b.config, http.MethodGet, address.String())
	older, badSPDY := remotecommand.NewSPDYExecutor(b.config, http.MethodPost, address)
	if err := errors.Join(badSocket, badSPDY); err != nil {
		return err
	}
	executor, err := remotecommand.NewFallbackExecutor(current, older, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	})
	if err != nil {
		return err
	}
	var stderr head
	err = executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdin: stdin, Stdout: stdout, Stderr: &stderr})
	if complaint := stderr.String(); err != nil && complaint != "" && ctx.Err() == nil {
		return complained(strings.TrimPrefix(complaint, "sbx-guest: "))
	}
	return err
}

// complained is what a command printed as it failed.
type complained string

func (c complained) Error() string { return string(c) }

// head keeps the first KiB written to it. A cancelled stream may still be writing.
type head struct {
	mu   sync.Mutex
	text []byte
}

func (h *head) Write(p []byte) (int, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.text = append(h.text, p[:min(len(p), 1024-len(h.text))]...)
	return len(p), nil
}

func (h *head) String() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return strings.TrimSpace(string(h.text))
}

// architectureOf asks a pod's first container, since nodes may differ.
func (b *Backend) architectureOf(ctx context.Context, pod string) (string, error) {
	var machine head
	if err := b.exec(ctx, pod, isolateContainer, nil, &machine, "uname", "-m"); err != nil {
		return "", err
	}
	switch name := machine.String(); name {
	case "x86_64":
		return "amd64", nil
	case "aarch64":
		return "arm64", nil
	case "":
		return "", io.ErrUnexpectedEOF
	default:
		return name, nil
	}
}

// receiveGuest takes a path, a size, a digest and perhaps a note to leave. It counts bytes, since not every stream can end its input.
const receiveGuest = `[ -z "$3" ] || : >"$3"; head -c "$1" >"$0.$$" && [ "$(sha256sum <"$0.$$")" = "$2  -" ] && chmod 555 "$0.$$" && mv "$0.$$" "$0"`

// sendGuest lets the first container go on. No image holds the guest, so it always matches the daemon.
func (b *Backend) sendGuest(ctx context.Context, pod *corev1.Pod, path string) error {
	guest, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	command := []string{"sh", "-c", receiveGuest, protocol.BinaryPath, strconv.Itoa(len(guest)), fmt.Sprintf("%x", sha256.Sum256(guest))}
	if rereadsAddress(pod) {
		command = append(command, protocol.ShowAddressNote)
	}
	return b.exec(ctx, pod.Name, isolateContainer, bytes.NewReader(guest), io.Discard, command...)
}

// rereadsAddress tells a node with cri-dockerd, which reads a pod's address from its eth0
// at every look. A kubelet ends a pod that has none.
func rereadsAddress(pod *corev1.Pod) bool {
	return slices.ContainsFunc(statusesOf(pod), func(status corev1.ContainerStatus) bool { return strings.HasPrefix(status.ContainerID, "docker://") })
}

func (b *Backend) runningPod(key string) (string, error) {
	switch now := b.view.get(key); {
	case now.policy == nil && now.pod == nil:
		return "", b.noInstance()
	case !now.isRunning():
		return "", sandbox.ErrStopped
	default:
		return now.pod.Name, nil
	}
}

// Relay runs the guest's relay in the pod, through the API server. A failure
// to reach the pod is returned by Read.
func (b *Backend) Relay(ctx context.Context, key string) (io.ReadWriteCloser, error) {
	pod, err := b.runningPod(key)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stdin, input := io.Pipe()
	output, stdout := io.Pipe()
	go func() {
		defer cancel()
		err := b.exec(ctx, pod, mainContainer, stdin, stdout, protocol.BinaryPath, "relay")
		if err != nil {
			err = fmt.Errorf("the sandbox's relay ended: %w", err)
		}
		_, _ = stdout.CloseWithError(err), stdin.Close()
	}()
	go func() { // a lost node says nothing on its streams
		_, _ = b.view.await(ctx, key, func(now seen) bool { return now.pod == nil || hasEnded(now.pod) })
		if b.view.ctx.Err() == nil {
			cancel()
		}
	}()
	return &relay{output, input, cancel}, nil
}

type relay struct {
	output *io.PipeReader
	input  *io.PipeWriter
	cancel context.CancelFunc
}

func (r *relay) Read(p []byte) (int, error)  { return r.output.Read(p) }
func (r *relay) Write(p []byte) (int, error) { return r.input.Write(p) }

func (r *relay) Close() error {
	r.cancel()
	return errors.Join(r.input.Close(), r.output.Close())
}

// Keep stores the running instance's changes to its image on its claim.
func (b *Backend) Keep(ctx context.Context, key string) error {
	pod, err := b.runningPod(key)
	if err != nil {
		return err
	}
	_, generation, _ := strings.Cut(key, ".")
	if generation == "" {
		generation = "0"
	}
	err = again(ctx, streamPatience, func() error {
		return b.exec(ctx, pod, mainContainer, nil, io.Discard, protocol.BinaryPath, protocol.PodKeep, generation)
	})
	return withKeptHint(err)
}
