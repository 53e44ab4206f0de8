package mcpgateway

import (
	"bytes"
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sbx/sbx/internal/api"
)

// exitPatience is how long a server has to end by itself.
const exitPatience = time.Second

// startProcess runs a server until ctx ends, and then ends all that it started. The
// function that it returns waits for that, and gives the first lines of standard error.
func startProcess(ctx context.Context, s api.MCPServer, variables map[string]string) (mcp.Transport, func() string, error) {
	command := exec.CommandContext(ctx, s.Command, s.Args...) //nolint:gosec // the owner registered it
	command.Dir = cmp.Or(s.Dir, os.Getenv("HOME"), "/")
	// A script's interpreter is often beside it, and the daemon's PATH may be older than the user's.
	command.Env = []string{"PATH=" + cmp.Or(os.Getenv("PATH"), "/usr/bin:/bin") + ":" + filepath.Dir(s.Command)}
	for _, name := range []string{"HOME", "USER", "LANG", "TMPDIR"} {
		if value, isSet := os.LookupEnv(name); isSet {
			command.Env = append(command.Env, name+"="+value)
		}
	}
	for name, value := range variables {
		command.Env = append(command.Env, name+"="+value)
	}
	input, err := command.StdinPipe()
	if err != nil {
		return nil, nil, err
	}
	// Unlike StdoutPipe, this can be read to its end after the process has gone.
	output, theirs, err := os.Pipe()
	if err != nil {
		input.Close()
		return nil, nil, err
	}
	defer theirs.Close()
	var complaints head
	command.Stdout, command.Stderr, command.WaitDelay = theirs, &complaints, exitPatience
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error {
		input.Close()
		return syscall.Kill(-command.Process.Pid, syscall.SIGTERM)
	}
	if err := command.Start(); err != nil {
		output.Close()
		return nil, nil, err
	}
	context.AfterFunc(ctx, func() { output.Close() })
	var running sync.WaitGroup
	running.Go(func() {
		_ = command.Wait() // the connection reports its end
		_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL)
	})
	return &mcp.IOTransport{Reader: output, Writer: input, MaxLineLength: maxMessage}, func() string {
		running.Wait()
		return complaints.String()
	}, nil
}

// head keeps the start of a stream.
type head struct {
	kept []byte
	cut  bool
}

func (h *head) Write(p []byte) (int, error) {
	const most = 2048
	room := min(len(p), most-len(h.kept))
	h.kept, h.cut = append(h.kept, p[:room]...), h.cut || room < len(p)
	return len(p), nil
}

// String drops a line that was cut, since half a secret cannot be masked.
func (h *head) String() string {
	if h.cut {
		return string(h.kept[:bytes.LastIndexByte(h.kept, '\n')+1])
	}
	return string(h.kept)
}
