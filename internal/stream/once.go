package stream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
)

// Once is a [Session]'s Dial for a process that ends with its only connection.
func Once(conn io.ReadWriteCloser) func(context.Context) (io.ReadWriteCloser, error) {
	used := false
	return func(context.Context) (io.ReadWriteCloser, error) {
		if used {
			return nil, errors.New("the connection to the sandbox broke")
		}
		used = true
		return conn, nil
	}
}

// maxCollected bounds each output of a process that sbx runs for its answer.
const maxCollected = 16 << 20

// Collect returns the standard output of the process on conn. An exit code
// other than 0 is an error, with the end of what the process complained of.
func Collect(ctx context.Context, conn io.ReadWriteCloser) (string, error) {
	return Feed(ctx, conn, nil)
}

// Feed is [Collect] for a process that reads input.
func Feed(ctx context.Context, conn io.ReadWriteCloser, input io.Reader) (string, error) {
	var output, complaint bounded
	code, err := Session{Dial: Once(conn), Stdin: input, Stdout: &output, Stderr: &complaint}.Run(ctx)
	if err == nil && code != 0 {
		text := strings.Join(strings.Fields(string(complaint)), " ")
		err = fmt.Errorf("exit code %d: %s", code, strings.ToValidUTF8(text[max(0, len(text)-500):], ""))
	}
	return string(output), err
}

type bounded []byte

func (b *bounded) Write(data []byte) (int, error) {
	if len(*b)+len(data) > maxCollected {
		return 0, fmt.Errorf("the answer is longer than %d MiB", maxCollected>>20)
	}
	*b = append(*b, data...)
	return len(data), nil
}
