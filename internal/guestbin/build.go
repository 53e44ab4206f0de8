package guestbin

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/sbx/sbx/internal/hint"
)

const module = "github.com/sbx/sbx"

// source says where a binary's code can be found.
type source struct {
	folder  string // the module's root when it was compiled, if recorded
	version string // the module's version, if it names that code exactly
	binary  string // differs for each binary
}

func ownSource() source {
	var own source
	if _, file, _, ok := runtime.Caller(0); ok && filepath.IsAbs(file) {
		own.folder = filepath.Join(file, "..", "..", "..")
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, candidate := range append(info.Deps, &info.Main) {
			if version := candidate.Version; candidate.Path == module && strings.HasPrefix(version, "v") && !strings.HasSuffix(version, "+dirty") {
				own.version = version
			}
		}
	}
	// The link in /proc still leads to a binary that was replaced while it ran.
	path, _ := os.Executable()
	for _, path := range []string{"/proc/self/exe", path} {
		if info, err := os.Stat(path); err == nil {
			own.binary = fmt.Sprint(info.Size(), info.ModTime().UnixNano())
			break
		}
	}
	return own
}

// built returns a program compiled from a source. A link named after the
// source remembers the result, so it is compiled once.
func built(ctx context.Context, folder string, p program, from source, compiling func()) (string, error) {
	key := sha256.Sum256(fmt.Appendf(nil, "%q", from))
	link := filepath.Join(folder, fmt.Sprintf("built-%s-%x", p.arch, key[:12]))
	if path, found := follow(link); found {
		return path, nil
	}
	if compiling != nil {
		compiling()
	}
	lock := flock.New(filepath.Join(folder, "build.lock"))
	if _, err := lock.TryLockContext(ctx, 50*time.Millisecond); err != nil {
		return "", fmt.Errorf("wait for another build of the %s: %w", p.title, err)
	}
	defer lock.Close()
	if path, found := follow(link); found {
		return path, nil
	}

	const draftName = ".compiled"
	draft := filepath.Join(folder, draftName)
	os.Remove(draft) // go refuses to overwrite what a killed build left
	defer os.Remove(draft)
	if err := compile(ctx, from, p, draft); err != nil {
		return "", hint.With(fmt.Errorf("this sbx has no %s for %s/%s and cannot build one: %w", p.title, p.system, p.arch, cmp.Or(ctx.Err(), err)),
			"in a checkout of sbx, with Go on PATH, run %s", p.remedy)
	}
	name, err := contentName(os.DirFS(folder), draftName, p)
	if err != nil {
		return "", err
	}
	compiled, err := os.Open(draft)
	if err != nil {
		return "", err
	}
	defer compiled.Close()
	path := filepath.Join(folder, name)
	if err := store(compiled, p, path); err != nil {
		return "", err
	}
	os.Remove(link)
	return path, os.Symlink(name, link)
}

func follow(link string) (path string, found bool) {
	name, err := os.Readlink(link)
	if err != nil {
		return "", false
	}
	path = filepath.Join(filepath.Dir(link), name)
	info, err := os.Lstat(path)
	return path, err == nil && info.Mode() == 0o555
}

func compile(ctx context.Context, from source, p program, output string) error {
	folder := from.folder
	if _, err := os.Stat(filepath.Join(folder, p.source)); folder == "" || err != nil {
		if from.version == "" {
			return errors.New("its source is gone, and it was not built from a published version")
		}
		answer, err := runGo(ctx, "/", p, "mod", "download", "-json", module+"@"+from.version)
		var download struct{ Dir, Error string }
		if jsonErr := json.Unmarshal(answer, &download); download.Error != "" {
			return errors.New(download.Error)
		} else if err != nil || jsonErr != nil {
			return cmp.Or(err, jsonErr)
		}
		folder = download.Dir
	}
	_, err := runGo(ctx, folder, p, "build", "-tags="+p.tags, "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", output, "./"+p.source)
	return err
}

func runGo(ctx context.Context, folder string, p program, args ...string) ([]byte, error) {
	goCommand, err := exec.LookPath("go")
	if err != nil {
		if goCommand, err = exec.LookPath("/usr/local/go/bin/go"); err != nil {
			return nil, errors.New("the go command is not on PATH")
		}
	}
	command := exec.CommandContext(ctx, goCommand, args...)
	command.Dir = folder
	// The user's GOFLAGS could ask for -race, which is not static.
	command.Env = append(command.Environ(), "CGO_ENABLED=0", "GOOS="+p.system, "GOARCH="+p.arch, "GOWORK=off", "GOFLAGS=-buildmode=exe")
	command.WaitDelay = time.Second
	var complaints bytes.Buffer
	command.Stderr = &complaints
	output, err := command.Output()
	if err != nil {
		err = fmt.Errorf("go %s: %w: %.2000s", args[0], err, bytes.TrimSpace(complaints.Bytes()))
	}
	return output, err
}
