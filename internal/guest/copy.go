//go:build linux

package guest

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/sbx/sbx/internal/filecopy"
	"github.com/sbx/sbx/internal/guest/account"
	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/hint"
)

func copyOut(channel io.ReadWriteCloser, request protocol.CopyOut) {
	source, err := filecopy.Open(os.OpenRoot, request.Path, request.Follow)
	if reply(channel, nothing{}, err); err == nil {
		defer source.Close()
		_ = filecopy.Pack(channel, source) // the archive itself says why it failed
	}
}

func (s *Server) copyIn(channel io.ReadWriteCloser, request protocol.CopyIn) {
	// Links such as /bin are part of an image's layout.
	if resolved, err := filepath.EvalSymlinks(request.Path); err == nil && !strings.HasSuffix(request.Path, "/") {
		request.Path = resolved
	}
	to := filecopy.Destination{Path: request.Path, Name: request.Name, Open: os.OpenRoot, Owner: &filecopy.Owner{UID: request.UID, GID: request.GID}}
	var summary filecopy.Summary
	var err error
	if request.User != "" {
		to.Owner, err = s.owner(request.User)
	}
	if err == nil {
		summary, err = s.unpack(channel, to, request.Quota)
	}
	reply(channel, summary, err)
}

func (s *Server) owner(name string) (*filecopy.Owner, error) {
	user, err := account.Lookup(s.options.Root, name)
	return &filecopy.Owner{UID: user.UID, GID: user.GID}, err
}

func (s *Server) unpack(archive io.Reader, to filecopy.Destination, quota protocol.Quota) (summary filecopy.Summary, err error) {
	if quota.Bytes > 0 {
		s.quotaMu.Lock()
		defer s.quotaMu.Unlock()
		to.Admit = withinQuota(quota)
	}
	summary, err = filecopy.Unpack(archive, to)
	if next := hint.Of(err); next != "" { // a reply has no place for it
		err = fmt.Errorf("%w; %s", err, next)
	}
	return summary, err
}

// lane serves one call on a connection of its own to the daemon.
func (s *Server) lane(request protocol.Lane) (nothing, error) {
	handle := s.handler(request.Call)
	if handle == nil {
		return nothing{}, fmt.Errorf("there is no call %q", request.Call)
	}
	conn, err := dialWhile(filepath.Join(s.options.Root, protocol.SocketFolder, protocol.LaneSocket), syscall.EAGAIN)
	if err != nil {
		return nothing{}, err
	}
	go func() {
		defer conn.Close()
		if _, err := conn.Write(request.Ticket[:]); err == nil {
			handle(conn)
		}
	}()
	return nothing{}, nil
}
