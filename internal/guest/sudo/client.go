//go:build linux

package sudo

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/internal/guest/account"
	"github.com/sbx/sbx/internal/guest/process"
	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/guest/setup"
)

const securePath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Run is sudo, and returns the command's exit code.
func Run(arguments []string) (code int, err error) {
	o, err := parse(arguments)
	switch {
	case err != nil:
		return 0, err
	case o.onlyAsks, slices.Equal(arguments, []string{"-k"}):
		return 0, nil
	case len(o.command) == 0 && !o.login && !o.shell:
		return 0, errors.New("usage: sudo [-EHins] [-u USER] [-g GROUP] [-D FOLDER] [NAME=value]... COMMAND")
	}
	asked, err := o.request()
	if err != nil {
		return 0, err
	}
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: protocol.SudoSocket, Net: "unix"})
	if err != nil {
		return 0, fmt.Errorf("reach the sandbox's PID 1: %w", err)
	}
	defer conn.Close()
	signals := make(chan os.Signal, 8)
	for _, passed := range []os.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGWINCH} {
		if !signal.Ignored(passed) { // as under nohup
			signal.Notify(signals, passed)
		}
	}
	streams := []int{0, 1, 2}
	if inForeground() {
		finish, err := lendTerminal(streams)
		if err != nil {
			return 0, fmt.Errorf("make a terminal: %w", err)
		}
		defer finish()
		asked.TTY = true
	}
	messages := json.NewEncoder(conn)
	if _, _, err := conn.WriteMsgUnix([]byte{0}, unix.UnixRights(streams...), nil); err != nil {
		return 0, err
	}
	if err := messages.Encode(asked); err != nil {
		return 0, err
	}
	go func() {
		for caught := range signals {
			_ = messages.Encode(caught)
		}
	}()
	var answer reply
	if err := json.NewDecoder(conn).Decode(&answer); err != nil {
		return 0, fmt.Errorf("the sandbox's PID 1 did not answer: %w", err)
	} else if answer.Error != "" {
		return 0, errors.New(answer.Error)
	}
	return answer.Code, nil
}

func (o options) request() (request, error) {
	uid := strconv.Itoa(os.Getuid())
	name := cmp.Or(o.user, "root")
	if o.user == "" && o.group != "" {
		name = uid
	}
	if name = strings.TrimPrefix(name, "#"); o.group != "" {
		name += ":" + strings.TrimPrefix(o.group, "#")
	}
	target, err := account.Lookup("/", name)
	if err != nil {
		return request{}, err
	}
	caller, _ := account.Lookup("/", uid)
	dir, err := os.Getwd()
	if o.login {
		dir = target.Home
	} else if err != nil {
		dir = "/"
	}
	if strings.HasPrefix(o.dir, "/") {
		dir = o.dir
	} else if o.dir != "" {
		dir += "/" + o.dir
	}
	command := o.command
	if o.login {
		command = o.inShell(target.Shell)
	} else if o.shell {
		command = o.inShell(cmp.Or(os.Getenv("SHELL"), target.Shell))
	}
	env := slices.Concat(
		[]string{securePath, "SUDO_USER=" + caller.Name, "SUDO_UID=" + uid, "SUDO_GID=" + strconv.Itoa(os.Getgid())},
		o.environment(os.Environ(), append(setup.KeptBySudo(), "TERM", "COLORTERM", "LANG", "LANGUAGE", "TZ", "DEBIAN_FRONTEND")))
	return request{Command: convert[[]byte](command), Env: convert[[]byte](env), Dir: []byte(dir), User: name, Tag: process.OwnTag()}, nil
}
