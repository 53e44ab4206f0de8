//go:build linux

package guest

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/sbx/sbx/internal/filecopy"
	"github.com/sbx/sbx/internal/guest/protocol"
)

func (s *Server) place(channel io.ReadWriteCloser, request protocol.Place) {
	summary, err := s.placeArchive(channel, request)
	reply(channel, summary, err)
}

func (s *Server) placeArchive(archive io.Reader, request protocol.Place) (summary filecopy.Summary, err error) {
	owner, unknownOwner := s.owner(request.User)
	parentOwner, unknownParent := s.owner(request.ParentUser)
	base, err := os.OpenRoot(request.Base)
	if err := errors.Join(unknownOwner, unknownParent, err); err != nil {
		return summary, err
	}
	defer base.Close()
	if err := makeFolder(base, path.Dir(request.Path), *parentOwner); err != nil {
		return summary, err
	}
	// A link that a repository brought must not lead the next entry elsewhere.
	open := func(folder string) (*os.Root, error) {
		return base.OpenRoot("./" + strings.TrimPrefix(folder, request.Base))
	}
	to := filecopy.Destination{Path: request.Base + "/" + request.Path, Open: open, Owner: owner}
	if summary, err = s.unpack(archive, to, request.Quota); err != nil {
		return summary, err
	}
	if err = base.Lchown(request.Path, owner.UID, owner.GID); err == nil && request.Mode != 0 {
		err = base.Chmod(request.Path, fs.FileMode(request.Mode).Perm())
	}
	return summary, err
}

// makeFolder gives owner the folders that it has to make.
func makeFolder(root *os.Root, name string, owner filecopy.Owner) error {
	if name == "." {
		return nil
	}
	if err := makeFolder(root, path.Dir(name), owner); err != nil {
		return err
	}
	if err := root.Mkdir(name, 0o755); errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return root.Lchown(name, owner.UID, owner.GID)
}
