//go:build linux

package guest

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"

	"github.com/pkg/sftp"

	"github.com/sbx/sbx/internal/filetree"
	"github.com/sbx/sbx/internal/guest/duplex"
	"github.com/sbx/sbx/internal/guest/protocol"
)

// runTool does a job for which an image need not have a program. It runs with
// its caller's rights, and reaches what any other process reaches.
func runTool(name string, arguments []string) error {
	switch count := len(arguments); {
	case name == protocol.ToolSFTP && count == 0:
		return serveSFTP()
	case name == protocol.ToolDial && count == 2:
		return dialAndJoin(arguments[0], arguments[1])
	case name == protocol.ToolWatch && count >= 1:
		return watchInstall(arguments[0], arguments[1:])
	case name == protocol.ToolScan && count == 0:
		return withDisk(filetree.Scan)
	case name == protocol.ToolApply && count == 0:
		return withDisk(filetree.Apply)
	case name == protocol.ToolNotes && count == 0:
		return serveNotes(protocol.MemoryFolder, standardStreams())
	case name == protocol.ToolLinkSkills && count == 2:
		return linkSkills(protocol.SkillsFolder, arguments[0], arguments[1] == "whole")
	}
	return fmt.Errorf("there is no tool %q with these arguments; renew the guest with `sbx recreate SANDBOX`", name)
}

func standardStreams() io.ReadWriteCloser {
	return struct {
		io.Reader
		io.WriteCloser
	}{os.Stdin, os.Stdout}
}

func withDisk(work func(filetree.Disk, io.ReadWriter) error) error {
	mounts, err := mountPoints()
	if err != nil {
		return err
	}
	return work(filetree.Disk{Root: "/", Mounts: mounts}, standardStreams())
}

func serveSFTP() error {
	server, err := sftp.NewServer(standardStreams())
	if err != nil {
		return err
	}
	if err := server.Serve(); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func dialAndJoin(network, address string) error {
	conn, err := net.DialTimeout(network, address, forwardPatience)
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := os.Stdout.Write([]byte{0}); err != nil {
		return err
	}
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		_, _ = io.Copy(conn, os.Stdin)
		if stream, ok := conn.(duplex.Conn); ok {
			_ = stream.CloseWrite()
		}
	}()
	// The end of a process's output is told only with its exit, and the service may still be listening.
	received := protocol.Datagrams{ReadWriteCloser: os.Stdout}
	if _, err := io.Copy(received, conn); err != nil {
		return err
	}
	if _, err := received.Write(nil); err != nil {
		return err
	}
	<-sent
	return nil
}
