// Package guestbin supplies the programs that sbx carries: the static Linux
// guest that runs in sandboxes, and the host's helpers for storage and Kubernetes.
// `make build` embeds them. Any other build of sbx compiles them on first use.
package guestbin

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"github.com/sbx/sbx/internal/hint"
)

// StorageTag must be set to build cmd/sbx-storage. It makes Google's SDK
// smaller, and without it `go build ./...` does not compile the cloud SDKs.
const StorageTag = "disable_grpc_modules"

const guestPackage = "cmd/sbx-guest"

// program is one that sbx carries.
type program struct {
	title, remedy string // for errors
	name, folder  string // of its file, and in the cache
	source, tags  string
	system, arch  string
}

func guest(arch string) program {
	return program{
		title: "guest", remedy: "`make install GUEST_ARCHS=" + arch + "`, then `sbx daemon stop`",
		name: "sbx-guest-" + arch, folder: "guest", source: guestPackage, system: "linux", arch: arch,
	}
}

// Path returns the guest for a GOARCH, as a file below cacheFolder that is
// named by its content and never changes. It is safe for concurrent use, by
// several processes too.
func Path(ctx context.Context, cacheFolder, arch string) (string, error) {
	if arch == "" || strings.Trim(arch, "abcdefghijklmnopqrstuvwxyz0123456789") != "" {
		return "", hint.With(fmt.Errorf("there is no guest for the architecture %.40q", arch), "use an image for linux/amd64 or linux/arm64")
	}
	return supply(ctx, cacheFolder, embedded, guest(arch), nil)
}

// Storage returns sbx-storage for this host, as [Path] does a guest. It calls
// compiling, if that is not nil, before a build that may take minutes.
func Storage(ctx context.Context, cacheFolder string, compiling func()) (string, error) {
	return supply(ctx, cacheFolder, embeddedHelpers, program{
		title: "storage helper", remedy: "`make install`", name: "sbx-storage-" + runtime.GOOS + "_" + runtime.GOARCH, folder: "storage",
		source: "cmd/sbx-storage", tags: StorageTag, system: runtime.GOOS, arch: runtime.GOARCH,
	}, compiling)
}

// Kubernetes returns sbx-kubernetes for this host, as [Path] does a guest.
func Kubernetes(ctx context.Context, cacheFolder string) (string, error) {
	return supply(ctx, cacheFolder, embeddedHelpers, program{
		title: "Kubernetes helper", remedy: "`make install`, then `sbx daemon stop`", name: "sbx-kubernetes-" + runtime.GOOS + "_" + runtime.GOARCH,
		folder: "kubernetes", source: "cmd/sbx-kubernetes", system: runtime.GOOS, arch: runtime.GOARCH,
	}, nil)
}

// embeddedNames spares hashing a program twice.
var embeddedNames sync.Map

func supply(ctx context.Context, cacheFolder string, files fs.FS, p program, compiling func()) (string, error) {
	folder, err := filepath.Abs(filepath.Join(cacheFolder, p.folder))
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return "", fmt.Errorf("store the %s: %w", p.title, err)
	}
	name, known := embeddedNames.Load(p)
	if !known {
		if name, err = contentName(files, "embedded/"+p.name, p); errors.Is(err, fs.ErrNotExist) {
			return built(ctx, folder, p, ownSource(), compiling)
		} else if err != nil {
			return "", fmt.Errorf("read the embedded %s: %w", p.title, err)
		}
		embeddedNames.Store(p, name)
	}
	return extract(files, p, filepath.Join(folder, name.(string)))
}

// contentName returns the cache's name for the program at path.
func contentName(files fs.FS, path string, p program) (string, error) {
	file, err := files.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	return fmt.Sprintf("%s-%x", p.name, sum.Sum(nil)[:16]), err
}

// extract copies a program out of files, unless path has it already.
func extract(files fs.FS, p program, path string) (string, error) {
	file, err := files.Open("embedded/" + p.name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return path, store(file, p, path)
}

// store writes a program to path whole or not at all, unless it is there.
func store(file fs.File, p program, path string) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("store the %s: %w", p.title, err)
		}
	}()
	want, err := file.Stat()
	if err != nil {
		return err
	}
	if have, err := os.Lstat(path); err == nil && have.Mode() == 0o555 && have.Size() == want.Size() {
		return nil
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".draft-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	defer draft.Close()
	if _, err := io.Copy(draft, file); err != nil {
		return err
	}
	if err := draft.Chmod(0o555); err != nil {
		return err
	}
	if err := draft.Sync(); err != nil {
		return err
	}
	// A file that is open for writing cannot be run.
	if err := draft.Close(); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}
