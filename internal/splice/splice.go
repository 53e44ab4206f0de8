// Package splice copies between sockets without reading the bytes, where the kernel can.
package splice

import (
	"errors"
	"io"
	"syscall"
)

// bufferSize is more than a terminal sends at once, and than a bufio.Reader holds.
const bufferSize = 32 << 10

// Copy is [io.Copy] with no count. If both sides are also a [syscall.Conn], bulk
// data passes from socket to socket, so neither may hold back a full buffer's worth.
// Once the receiving socket has failed, to is used again, and decides what that means.
func Copy(to io.Writer, from io.Reader) error {
	sink, direct := to.(syscall.Conn)
	source, alsoDirect := from.(syscall.Conn)
	direct = direct && alsoDirect
	buffer := make([]byte, bufferSize)
	for {
		n, err := from.Read(buffer)
		if n > 0 {
			if _, err := to.Write(buffer[:n]); err != nil {
				return err
			}
		}
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case direct && n == len(buffer): // only now is it worth two more descriptors
			direct = false
			if err := between(sink, source); err != nil {
				return err
			}
		}
	}
}
