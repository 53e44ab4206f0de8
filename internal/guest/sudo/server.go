//go:build linux

package sudo

import (
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/internal/guest/account"
	"github.com/sbx/sbx/internal/guest/process"
	"github.com/sbx/sbx/internal/guest/protocol"
)

const mostRequestBytes = 16 << 20

// Serve runs commands for root and agent, from now until the program ends.
func Serve(processes *process.Table) error {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: protocol.SudoSocket, Net: "unix"})
	if err != nil {
		return err
	}
	go func() {
		for {
			conn, err := listener.AcceptUnix()
			if err != nil { // out of descriptors, for now
				time.Sleep(50 * time.Millisecond)
				continue
			}
			go func() {
				defer conn.Close()
				code, err := serve(conn, processes)
				answer := reply{Code: code}
				if err != nil {
					answer = reply{Code: 1, Error: err.Error()}
				}
				_ = json.NewEncoder(conn).Encode(answer)
			}()
		}
	}()
	return os.Chmod(protocol.SudoSocket, 0o666)
}

func serve(conn *net.UnixConn, processes *process.Table) (code int, err error) {
	streams, err := receiveStreams(conn)
	release := func() {
		for _, file := range streams {
			_ = file.Close()
		}
	}
	defer release()
	var asked request
	messages := json.NewDecoder(io.LimitReader(conn, mostRequestBytes))
	if err != nil || messages.Decode(&asked) != nil || len(streams) != 3 {
		return 0, errors.New("the request is not sudo's")
	}
	if !mayAsk(conn) {
		return 0, errors.New("only the user agent may use sudo in a sandbox")
	}
	pid, exit, err := processes.Delegate(asked.spec(), [3]*os.File(streams), asked.Tag)
	if release(); err != nil {
		return 0, err
	}
	signals, done := make(chan unix.Signal), make(chan struct{})
	defer close(done)
	go func() {
		for signal := unix.Signal(0); signal != unix.SIGKILL; {
			if messages.Decode(&signal) != nil { // whoever asked was killed
				signal = unix.SIGKILL
			}
			select {
			case signals <- signal:
			case <-done:
				return
			}
		}
	}()
	for {
		select {
		case code := <-exit:
			return code, nil
		case signal := <-signals:
			_ = unix.Kill(-pid, signal)
		}
	}
}

func receiveStreams(conn *net.UnixConn) (streams []*os.File, err error) {
	control := make([]byte, unix.CmsgSpace(3*4))
	_, length, _, _, err := conn.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return nil, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:length])
	for _, message := range messages {
		fds, _ := unix.ParseUnixRights(&message)
		for _, fd := range fds {
			streams = append(streams, os.NewFile(uintptr(fd), "stream"))
		}
	}
	return streams, err
}

func mayAsk(conn *net.UnixConn) (may bool) {
	agent, unknown := account.Lookup("/", account.Agent)
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
			may = err == nil && (peer.Uid == 0 || unknown == nil && int(peer.Uid) == agent.UID)
		})
	}
	return may
}
