// Package unixsock listens on and dials unix sockets at paths of any length.
// The kernel takes about a hundred bytes, and SBX_HOME may be longer.
package unixsock

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
)

// maxPath is the smaller of the Linux and macOS limits, less the final NUL.
const maxPath = 103

// writeBuffer lets a bulk sender wait less often than the default does.
const writeBuffer = 512 << 10

// Listen replaces any socket at path with a new one that only its owner can
// use. Closing the listener leaves the file, which by then may be a successor's.
func Listen(path string) (*net.UnixListener, error) {
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	short, release, err := shorten(path)
	if err != nil {
		return nil, err
	}
	defer release()
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: short, Net: "unix"})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	if err := os.Chmod(path, 0o600); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// Dial connects to the socket at path.
func Dial(ctx context.Context, path string) (net.Conn, error) {
	short, release, err := shorten(path)
	if err != nil {
		return nil, err
	}
	defer release()
	conn, err := new(net.Dialer).DialContext(ctx, "unix", short)
	if socket, ok := conn.(*net.UnixConn); ok {
		_ = socket.SetWriteBuffer(writeBuffer) // the default works too
	}
	return conn, err
}

// shorten reaches a long path through a link in a private temporary folder.
func shorten(path string) (short string, release func(), err error) {
	if len(path) <= maxPath {
		return path, func() {}, nil
	}
	folder, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return "", nil, err
	}
	private, err := os.MkdirTemp("/tmp", "sbx") // not TMPDIR, which may be long too
	if err != nil {
		return "", nil, err
	}
	link := filepath.Join(private, "d")
	release = func() {
		_ = os.Remove(link)
		_ = os.Remove(private)
	}
	if err := os.Symlink(folder, link); err != nil {
		release()
		return "", nil, err
	}
	return filepath.Join(link, filepath.Base(path)), release, nil
}
