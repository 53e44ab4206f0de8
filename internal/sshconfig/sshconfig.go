// Package sshconfig keeps a block for sandboxes in the user's SSH configuration.
package sshconfig

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/sbx/sbx/internal/atomicfile"
	"github.com/sbx/sbx/internal/hint"
)

// DefaultAlias is the pattern of host names, in which * is a sandbox's name.
const DefaultAlias = "*.sbx"

const (
	beginMark = "# BEGIN sbx "
	endMark   = "# END sbx "
	// everyHost ends the block's scope, for the options that begin the user's file.
	everyHost = "Host *"
)

// Block sends the hosts that match Alias to sbx.
type Block struct {
	Alias string
	// Program is sbx's absolute path, and Env the NAME=value entries that find its state.
	Program string
	Env     []string
}

// CheckAlias refuses a pattern from which no sandbox's name can be read.
func CheckAlias(alias string) error {
	const allowed = "abcdefghijklmnopqrstuvwxyz0123456789.-_*"
	if strings.Count(alias, "*") != 1 || len(alias) == 1 || alias[0] == '-' || strings.Trim(alias, allowed) != "" {
		return hint.With(fmt.Errorf("%.80q is not a usable alias", alias), "give one * for the sandbox's name, with lower-case letters, digits, dots or hyphens around it: '*.sbx' or 'sbx-*'")
	}
	return nil
}

// SandboxName returns what * stands for in host, or host if it does not match.
func SandboxName(alias, host string) string {
	prefix, suffix, _ := strings.Cut(alias, "*")
	end := len(host) - len(suffix)
	if end > len(prefix) && strings.EqualFold(host[:len(prefix)], prefix) && strings.EqualFold(host[end:], suffix) {
		return host[len(prefix):end]
	}
	return host
}

func (b Block) options() ([]string, error) {
	words := []string{b.Program}
	if len(b.Env) > 0 {
		words = slices.Concat([]string{"/usr/bin/env"}, b.Env, words)
	}
	for i, word := range words {
		// A shell reads one command and ssh the other, and they differ on these.
		if strings.ContainsFunc(word, unicode.IsControl) || strings.ContainsAny(word, `\%$`) || word == b.Program && strings.Contains(word, "=") {
			return nil, hint.With(fmt.Errorf("%q cannot be written in an SSH configuration", word), `keep sbx and its state at paths without \, %%, $ or =`)
		}
		words[i] = quote(word)
	}
	proxy := "ssh proxy %n"
	if b.Alias != DefaultAlias {
		proxy += " --alias " + quote(b.Alias)
	}
	// ssh wants this command to begin with an absolute path, which it reads itself.
	program := strings.Join(words, " ")
	return []string{
		"User agent",
		"ProxyCommand " + program + " " + proxy,
		"KnownHostsCommand " + program + " ssh known-hosts %H",
		"UserKnownHostsFile /dev/null",
		"StrictHostKeyChecking yes",
		"UpdateHostKeys no",
		"HostKeyAlgorithms ssh-ed25519",
		"CanonicalizeHostname no",
		"ForwardAgent no",
		"ForwardX11 no",
	}, nil
}

func quote(word string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-="
	if strings.Trim(word, plain) == "" {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'"'"'`) + "'"
}

// Merge returns config with the block. A new one goes first, since ssh takes
// the first value that it finds. An old one keeps its place and the user's lines.
func (b Block) Merge(config string) (string, error) {
	options, err := b.options()
	if err != nil {
		return "", err
	}
	if strings.ContainsRune(config, 0) {
		return "", hint.With(errors.New("it is not UTF-8 text, which ssh needs"), "save it as UTF-8")
	}
	newline := "\n"
	if strings.Contains(config, "\r\n") {
		newline = "\r\n"
	}
	config = strings.TrimPrefix(config, "\ufeff") // ssh takes it for part of a keyword
	lines := slices.Collect(strings.Lines(config))
	find := func(mark string) int {
		return slices.IndexFunc(lines, func(line string) bool { return strings.TrimSpace(line) == mark+b.Alias })
	}
	begin, end := find(beginMark), find(endMark)
	if (begin < 0) != (end < 0) || end < begin {
		return "", hint.With(fmt.Errorf("line %d: one of the two marks around sbx's block is missing or misplaced", max(begin, end)+1), "delete the block's lines, and run this again")
	}
	block := beginMark + b.Alias + newline + "Host " + b.Alias + newline + "    " + strings.Join(options, newline+"    ") + newline
	closing := everyHost + newline + endMark + b.Alias + newline
	if begin < 0 {
		return block + closing + config, nil
	}
	inside := lines[begin+1 : end]
	if last := len(inside) - 1; last >= 0 && strings.TrimSpace(inside[last]) == everyHost {
		inside = inside[:last]
	}
	ours := append(options, "Host") // each keyword is dropped once, and only before the user's first section
	for _, line := range inside {
		keyword, _, _ := strings.Cut(strings.TrimSpace(line), " ")
		if at := slices.IndexFunc(ours, func(option string) bool { return strings.HasPrefix(option+" ", keyword+" ") }); at >= 0 {
			ours = slices.Delete(ours, at, at+1)
			continue
		}
		if block += line; strings.EqualFold(keyword, "Host") || strings.EqualFold(keyword, "Match") {
			ours = nil
		}
	}
	return strings.Join(lines[:begin], "") + block + closing + strings.Join(lines[end+1:], ""), nil
}

// Install puts the block in the file at path, and reports whether that changed
// it. The file keeps its mode, and stays a link if it is one.
func (b Block) Install(path string) (changed bool, err error) {
	old, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	merged, err := b.Merge(string(old))
	if err != nil {
		return false, fmt.Errorf("%s: %w", path, err)
	}
	if merged == string(old) {
		return false, nil
	}
	mode := fs.FileMode(0o600)
	if info, err := os.Stat(path); err == nil {
		mode = info.Mode().Perm()
	}
	if err = os.MkdirAll(filepath.Dir(path), 0o700); err == nil {
		err = atomicfile.Write(path, []byte(merged), mode)
	}
	return err == nil, hint.With(err, "add the lines yourself, which `sbx setup ssh --print` shows")
}

// Aliases returns the patterns that config has a block for.
func Aliases(config string) (aliases []string) {
	for line := range strings.Lines(config) {
		if alias, found := strings.CutPrefix(strings.TrimSpace(line), beginMark); found {
			aliases = append(aliases, alias)
		}
	}
	return aliases
}
