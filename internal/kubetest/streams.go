package kubetest

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/pkg/stdcopy"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/remotecommand"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
)

// BreakStreams cuts every exec stream, in every namespace. The commands lose their input and run on.
func (c *Cluster) BreakStreams() {
	if c.Real {
		panic("kubetest: a real cluster's streams cannot be cut")
	}
	n := c.node
	n.mu.Lock()
	defer n.mu.Unlock()
	for conn := range n.streams {
		_ = conn.Close()
	}
}

// BreakStreamsIn cuts those of one namespace, which leaves parallel tests alone.
func (c *Cluster) BreakStreamsIn(t testing.TB, namespace string) {
	t.Helper()
	n := c.standIn(t)
	n.mu.Lock()
	defer n.mu.Unlock()
	for conn, in := range n.streams {
		if in == namespace {
			_ = conn.Close()
		}
	}
}

// serveStreams starts the kubelet's endpoint, which admits only the API server.
func (n *node) serveStreams() (port int, err error) {
	identity, err := tls.LoadX509KeyPair(n.cluster.path("cert.pem"), n.cluster.path("key.pem"))
	if err != nil {
		return 0, err
	}
	trusted := x509.NewCertPool()
	trusted.AddCert(identity.Leaf)
	l, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{identity}, ClientCAs: trusted, ClientAuth: tls.RequireAndVerifyClientCert})
	if err != nil {
		return 0, err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/exec/{namespace}/{pod}/{container}", n.serveExec)
	mux.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", n.serveLog)
	server := &http.Server{Handler: mux, ErrorLog: log.New(io.Discard, "", 0), ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, connKey{}, conn.(*tls.Conn).NetConn())
	}}
	n.work.Go(func() { _ = server.Serve(l) })
	context.AfterFunc(n.ctx, func() { _ = server.Close() })
	return l.Addr().(*net.TCPAddr).Port, nil
}

type connKey struct{}

// addressed returns the container that a request names. Its ID is empty if it has not started.
func (n *node) addressed(r *http.Request) (p *pod, id string, running bool) {
	if p = n.find(r.PathValue("namespace"), r.PathValue("pod")); p == nil {
		return nil, "", false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, status := range slices.Concat(p.status.InitContainerStatuses, p.status.ContainerStatuses) {
		if status.Name == r.PathValue("container") {
			return p, strings.TrimPrefix(status.ContainerID, containerPrefix), status.State.Running != nil
		}
	}
	return p, "", false
}

func (n *node) serveLog(w http.ResponseWriter, r *http.Request) {
	p, id, _ := n.addressed(r)
	if id == "" {
		http.Error(w, fmt.Sprintf("container %q in pod %q is waiting to start", r.PathValue("container"), r.PathValue("pod")), http.StatusBadRequest)
	} else if query := r.URL.Query(); !p.simulated {
		_ = n.copyLog(r.Context(), flushing{w}, id, container.LogsOptions{
			Follow: query.Get("follow") == "true", Timestamps: query.Get("timestamps") == "true", Tail: query.Get("tailLines"),
		})
	}
}

type flushing struct{ http.ResponseWriter }

func (f flushing) Write(data []byte) (int, error) {
	defer f.ResponseWriter.(http.Flusher).Flush()
	return f.ResponseWriter.Write(data)
}

// serveExec speaks only SPDY: the API server translates a client's WebSocket.
func (n *node) serveExec(w http.ResponseWriter, r *http.Request) {
	p, id, running := n.addressed(r)
	if p == nil {
		http.Error(w, "pod does not exist", http.StatusNotFound)
		return
	} else if !running {
		http.Error(w, fmt.Sprintf("container not found (%q)", r.PathValue("container")), http.StatusInternalServerError)
		return
	}
	raw := r.Context().Value(connKey{}).(net.Conn)
	n.mu.Lock()
	n.streams[raw] = p.spec.Namespace
	n.mu.Unlock()
	defer func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.streams, raw)
	}()
	if _, err := httpstream.Handshake(r, w, []string{remotecommand.StreamProtocolV4Name}); err != nil {
		return
	}
	query := r.URL.Query()
	options := container.ExecOptions{
		Cmd: query[corev1.ExecCommandParam], Tty: query.Get(corev1.ExecTTYParam) == "1", AttachStdin: query.Get(corev1.ExecStdinParam) == "1",
		AttachStdout: query.Get(corev1.ExecStdoutParam) == "1", AttachStderr: query.Get(corev1.ExecStderrParam) == "1",
	}
	conn, streams := acceptStreams(w, r, options)
	if conn == nil {
		return
	}
	defer conn.Close()
	ctx, cancel := context.WithCancel(n.ctx)
	defer cancel()
	go func() { <-conn.CloseChan(); cancel() }()

	code, err := 0, error(nil)
	if p.simulated {
		p.answer(options.Cmd, streams)
	} else {
		code, err = n.exec(ctx, id, options, streams)
	}
	_ = json.NewEncoder(streams[corev1.StreamTypeError]).Encode(exitStatus(code, err))
	// Closing with input unread would reset the connection, and lose the last output.
	for _, stream := range streams {
		_ = stream.Close()
	}
	sleep(ctx, 5*time.Second)
}

// acceptStreams upgrades the request, and waits for the client to open its streams.
func acceptStreams(w http.ResponseWriter, r *http.Request, options container.ExecOptions) (httpstream.Connection, map[string]httpstream.Stream) {
	opened := make(chan httpstream.Stream, 5)
	conn := spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(stream httpstream.Stream, replied <-chan struct{}) error {
		go func() { <-replied; opened <- stream }()
		return nil
	})
	if conn == nil {
		return nil, nil
	}
	streams := map[string]httpstream.Stream{}
	// For errors, input, the two outputs and the terminal's size.
	for _, expected := range []bool{true, options.AttachStdin, options.AttachStdout, options.AttachStderr && !options.Tty, options.Tty} {
		if !expected {
			continue
		}
		select {
		case stream := <-opened:
			streams[stream.Headers().Get(corev1.StreamType)] = stream
		case <-conn.CloseChan():
			_ = conn.Close()
			return nil, nil
		}
	}
	return conn, streams
}

func output(streams map[string]httpstream.Stream, kind string) io.Writer {
	if stream := streams[kind]; stream != nil {
		return stream
	}
	return io.Discard
}

func (n *node) exec(ctx context.Context, id string, options container.ExecOptions, streams map[string]httpstream.Stream) (code int, err error) {
	made, err := n.engine.ContainerExecCreate(ctx, id, options)
	if err != nil {
		return 0, err
	}
	process, err := n.engine.ContainerExecAttach(ctx, made.ID, container.ExecAttachOptions{Tty: options.Tty})
	if err != nil {
		return 0, err
	}
	defer process.Close()
	defer context.AfterFunc(ctx, process.Close)()
	if input := streams[corev1.StreamTypeStdin]; input != nil {
		go func() {
			_, _ = io.Copy(process.Conn, input)
			_ = process.CloseWrite()
			_, _ = io.Copy(io.Discard, input) // or it would hold up the other streams
		}()
	}
	if options.Tty {
		go func() {
			var size container.ResizeOptions
			for sizes := json.NewDecoder(streams[corev1.StreamTypeResize]); sizes.Decode(&size) == nil; {
				_ = n.engine.ContainerExecResize(ctx, made.ID, size)
			}
		}()
		_, _ = io.Copy(output(streams, corev1.StreamTypeStdout), process.Reader)
	} else {
		_, _ = stdcopy.StdCopy(output(streams, corev1.StreamTypeStdout), output(streams, corev1.StreamTypeStderr), process.Reader)
	}
	for {
		state, err := n.engine.ContainerExecInspect(ctx, made.ID)
		if err != nil || !state.Running {
			return state.ExitCode, err
		}
		sleep(ctx, 10*time.Millisecond)
	}
}

// answer is exec, for a simulated pod.
func (p *pod) answer(command []string, streams map[string]httpstream.Stream) {
	if slices.Equal(command, []string{"uname", "-m"}) {
		fmt.Fprintln(output(streams, corev1.StreamTypeStdout), strings.NewReplacer("amd64", "x86_64", "arm64", "aarch64").Replace(runtime.GOARCH))
	} else if input := streams[corev1.StreamTypeStdin]; input != nil {
		_, _ = io.Copy(io.Discard, input)
	}
	if p.execs.Add(1) == 2 {
		p.delivered.fire()
	}
}

func exitStatus(code int, err error) metav1.Status {
	switch {
	case err != nil:
		return metav1.Status{Status: metav1.StatusFailure, Reason: metav1.StatusReasonInternalError, Message: "error executing command in container: " + err.Error()}
	case code != 0:
		return metav1.Status{
			Status: metav1.StatusFailure, Reason: remotecommand.NonZeroExitCodeReason, Message: fmt.Sprint("command terminated with non-zero exit code: ", code),
			Details: &metav1.StatusDetails{Causes: []metav1.StatusCause{{Type: remotecommand.ExitCodeCauseType, Message: fmt.Sprint(code)}}},
		}
	}
	return metav1.Status{Status: metav1.StatusSuccess}
}
