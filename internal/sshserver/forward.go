package sshserver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/internal/stream"
)

const (
	maxComplaint = 512
	// lastBytesPatience is how long a service has to read what a closed forward still holds.
	lastBytesPatience = 30 * time.Second
)

// serveForward dials from inside the sandbox, where the network policy applies.
func serveForward(ctx context.Context, opening ssh.NewChannel, run Run) {
	network, address, err := destination(opening)
	if err != nil {
		_ = opening.Reject(ssh.ConnectionFailed, "the request is malformed")
		return
	}
	h := newHangUp(ctx)
	defer h.cancel()
	input, toService := io.Pipe()
	fromService, output := io.Pipe()
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		var complaint firstBytes
		_, err := run(h.ctx,
			api.ProcessRequest{Command: []string{protocol.BinaryPath, protocol.Tool, protocol.ToolDial, network, address}, Dir: "/", Stdin: true},
			stream.Session{Stdin: input, Stdout: output, Stderr: &complaint, Signals: h.signals})
		if err == nil {
			err = errors.New(strings.TrimSpace(string(complaint)))
		}
		_ = input.Close()
		_ = output.CloseWithError(err)
	}()
	defer func() {
		_ = fromService.Close()
		h.begin()
		<-finished
	}()
	if _, err := io.ReadFull(fromService, make([]byte, 1)); err != nil {
		_ = opening.Reject(ssh.ConnectionFailed, plaintext.Line(err.Error()))
		return
	}
	channel, requests, err := opening.Accept()
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(toService, channel)
		_ = toService.Close()
	}()
	var serviceEnded atomic.Bool
	go func() {
		serviceEnded.Store(passOn(channel, fromService))
		_ = channel.CloseWrite()
		_, _ = io.Copy(io.Discard, fromService) // until the client too has sent all
		_ = channel.Close()
	}()
	ssh.DiscardRequests(requests) // until the channel has closed
	if serviceEnded.Load() {      // the client closes right behind its last bytes, which a hang-up would overtake
		select {
		case <-finished:
		case <-time.After(lastBytesPatience):
		}
	}
}

// passOn copies what [protocol.ToolDial] has received, and reports whether it got to the end.
func passOn(to io.Writer, from io.ReadCloser) bool {
	pieces := protocol.Datagrams{ReadWriteCloser: struct {
		io.ReadCloser
		io.Writer
	}{from, io.Discard}}
	for piece := make([]byte, protocol.MaxDatagram); ; {
		n, err := pieces.Read(piece)
		if n == 0 || err != nil {
			return err == nil
		}
		if _, err := to.Write(piece[:n]); err != nil {
			return false
		}
	}
}

func destination(opening ssh.NewChannel) (network, address string, err error) {
	var target struct {
		Name string
		// Port, for a unix socket, is the length of a reserved string.
		Port uint32
		Rest []byte `ssh:"rest"`
	}
	err = ssh.Unmarshal(opening.ExtraData(), &target)
	if opening.ChannelType() == "direct-tcpip" {
		return "tcp", net.JoinHostPort(target.Name, fmt.Sprint(target.Port)), err
	}
	return "unix", target.Name, err
}

// firstBytes keeps the beginning of what a sandbox writes.
type firstBytes []byte

func (b *firstBytes) Write(p []byte) (int, error) {
	*b = append(*b, p[:min(len(p), maxComplaint-len(*b))]...)
	return len(p), nil
}
