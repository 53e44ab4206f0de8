//go:build linux

package guest

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"syscall"

	"github.com/sbx/sbx/internal/guest/account"
	"github.com/sbx/sbx/internal/guest/protocol"
)

func (s *Server) writeFiles(channel io.ReadWriteCloser, count int) {
	source := bufio.NewReaderSize(channel, 32<<10)
	users := map[string]account.User{}
	var err error
	for ; count > 0 && err == nil; count-- {
		err = s.receiveFile(source, users)
	}
	reply(channel, nothing{}, err)
}

func (s *Server) receiveFile(source io.Reader, users map[string]account.User) error {
	var header protocol.FileHeader
	err := protocol.ReadMessage(source, protocol.MaxRequest, &header)
	if err != nil {
		return err
	}
	user, known := users[header.User]
	if !known {
		if user, err = account.Lookup(s.options.Root, header.User); err != nil {
			return fmt.Errorf("write %s: %w", header.Path, err)
		}
		users[header.User] = user
	}
	if err := user.Do(func() error { return writeFile(header, source) }); err != nil {
		return fmt.Errorf("write %s in the sandbox as %s: %w", header.Path, user.Name, err)
	}
	return nil
}

// writeFile replaces a file in one step where it can, so that a failure leaves the old one whole.
func writeFile(header protocol.FileHeader, source io.Reader) error {
	path := header.Path
	if !filepath.IsAbs(path) {
		return errors.New("the path is not absolute")
	}
	if _, err := os.Lstat(path); err == nil && header.OnlyIfMissing {
		_, err = io.CopyN(io.Discard, source, header.Size)
		return err
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	info, err := os.Stat(path)
	exists := err == nil
	if exists && !info.Mode().IsRegular() {
		return errors.New("something other than a file is there")
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".sbx-")
	if err != nil && exists {
		return overwrite(path, header, source) // The file may be the user's while its folder is not.
	}
	if err != nil {
		return errors.Unwrap(err) // The draft's name would only confuse.
	}
	defer draft.Close()
	defer os.Remove(draft.Name())
	if err := fill(draft, header, source); err != nil {
		return err
	}
	if err = os.Rename(draft.Name(), path); errors.Is(err, syscall.EBUSY) {
		// A file that is mounted, as /etc/hosts is, cannot be replaced.
		return overwrite(path, header, io.NewSectionReader(draft, 0, header.Size))
	}
	return err
}

func overwrite(path string, header protocol.FileHeader, source io.Reader) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return err
	}
	return errors.Join(fill(file, header, source), file.Close())
}

func fill(file *os.File, header protocol.FileHeader, source io.Reader) error {
	if _, err := io.CopyN(file, source, header.Size); err != nil {
		return err
	}
	return syscall.Fchmod(int(file.Fd()), cmp.Or(header.Mode&0o7777, 0o644))
}

func readFile(channel io.ReadWriteCloser, request protocol.ReadRequest) {
	content, err := readRegular(request.Path, request.Limit)
	reply(channel, len(content), err)
	_, _ = channel.Write(content)
}

func readRegular(path string, limit int64) ([]byte, error) {
	// Opening a named pipe must not wait for a writer.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, &fs.PathError{Op: "read", Path: path, Err: cmp.Or(err, errors.New("not a regular file"))}
	}
	content, err := io.ReadAll(io.LimitReader(file, min(limit, math.MaxInt64-1)+1))
	if err != nil {
		return nil, err
	}
	if int64(len(content)) > limit {
		return nil, fmt.Errorf("read %s: it is larger than the limit of %d bytes", path, limit)
	}
	return content, nil
}
