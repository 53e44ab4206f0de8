//go:build linux

package process

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/internal/guest/account"
	"github.com/sbx/sbx/internal/guest/protocol"
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// command is a spec with its user, variables and program worked out.
type command struct {
	protocol.ProcessSpec
	user        account.User
	environment []string
	program     string
}

func (t *Table) resolve(spec protocol.ProcessSpec) (*command, error) {
	if len(spec.Command) == 0 || spec.Command[0] == "" {
		return nil, protocol.Errorf(protocol.CodeCommandNotFound, "no command was given")
	}
	user, err := account.Lookup(t.root, spec.User)
	if err != nil {
		return nil, err
	}
	defaults := []string{"PATH=" + defaultPath}
	if spec.TTY {
		defaults = append(defaults, "TERM=xterm-256color")
	}
	identity := []string{"HOME=" + user.Home, "USER=" + user.Name, "LOGNAME=" + user.Name, "SHELL=" + user.Shell}
	c := &command{ProcessSpec: spec, user: user, environment: overlay(defaults, t.environment, identity, spec.Env)}
	if t.BeforeStart != nil {
		t.BeforeStart(c.environment)
	}
	return c, user.Do(func() error {
		if err := c.checkDir(); err != nil {
			return err
		}
		return c.findProgram()
	})
}

// overlay merges lists of variables. The last value of each name wins.
func overlay(layers ...[]string) []string {
	var merged []string
	positions := map[string]int{}
	for _, variable := range slices.Concat(layers...) {
		name, _, valid := strings.Cut(variable, "=")
		if position, seen := positions[name]; valid && seen {
			merged[position] = variable
		} else if valid {
			positions[name] = len(merged)
			merged = append(merged, variable)
		}
	}
	return merged
}

// checkDir comes first because a failed start does not say whether the folder
// or the program was at fault.
func (c *command) checkDir() error {
	if c.Dir == "" {
		return nil
	}
	if err := unix.Stat(c.Dir+"/.", new(unix.Stat_t)); err != nil {
		return fmt.Errorf("the user %s cannot enter the working directory %s in the sandbox: %w", c.user.Name, c.Dir, err)
	}
	return nil
}

func (c *command) findProgram() error {
	name := c.Command[0]
	candidates := []string{name}
	failure := protocol.Errorf(protocol.CodeCommandNotFound, "%s: command not found: the sandbox has no such file", name)
	searching := !strings.Contains(name, "/")
	if searching {
		path := c.environment[0][len("PATH="):] // The first default keeps its place.
		candidates = nil
		for _, folder := range filepath.SplitList(path) {
			candidates = append(candidates, cmp.Or(folder, ".")+"/"+name)
		}
		failure = protocol.Errorf(protocol.CodeCommandNotFound, "%s: command not found in the sandbox's PATH (%s)", name, path)
	}
	for _, candidate := range candidates {
		located := candidate
		if !filepath.IsAbs(candidate) {
			located = cmp.Or(c.Dir, ".") + "/" + candidate
		}
		var status unix.Stat_t
		err := unix.Stat(located, &status)
		regular := err == nil && status.Mode&unix.S_IFMT == unix.S_IFREG
		switch {
		case regular && unix.Faccessat(unix.AT_FDCWD, located, unix.X_OK, unix.AT_EACCESS) == nil:
			c.program = candidate
			return nil
		case regular, !searching && (err == nil || errors.Is(err, fs.ErrPermission)):
			failure = protocol.Errorf(protocol.CodeNotExecutable, "%s: permission denied: the user %s cannot execute it", candidate, c.user.Name)
		}
	}
	return failure
}

// explain describes a failure to start a program that is known to exist.
func (c *command) explain(err error) error {
	switch {
	case errors.Is(err, unix.ENOENT):
		return protocol.Errorf(protocol.CodeNotExecutable,
			"%s: its interpreter is missing: check its #! line, which must not end in CRLF, or the C library that it was built for", c.program)
	case errors.Is(err, unix.ENOEXEC):
		return protocol.Errorf(protocol.CodeNotExecutable, "%s: neither a program for this machine nor a script with a #! line", c.program)
	case errors.Is(err, unix.EAGAIN):
		return protocol.Errorf(protocol.CodeProcessLimit, "cannot start %s: the sandbox has reached its limit of processes and threads", c.program)
	case errors.Is(err, unix.EACCES):
		return protocol.Errorf(protocol.CodeNotExecutable, "%s: %v", c.program, err)
	}
	return fmt.Errorf("start %s as %s: %w", c.program, c.user.Name, err)
}
