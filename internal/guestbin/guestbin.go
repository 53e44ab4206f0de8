// Package guestbin supplies the static Linux guest that runs in sandboxes.
// `make build` embeds it. Any other build of sbx compiles it on first use.
package guestbin

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/sbx/sbx/internal/hint"
)

const namePrefix = "sbx-guest-"

var embeddedNames = sync.OnceValues(func() (map[string]string, error) { return contentNames(embedded) })

// Path returns the guest for a GOARCH, as a file below cacheFolder that is
// named by its content and never changes. It is safe for concurrent use, by
// several processes too.
func Path(ctx context.Context, cacheFolder, arch string) (string, error) {
	if arch == "" || strings.Trim(arch, "abcdefghijklmnopqrstuvwxyz0123456789") != "" {
		return "", hint.With(fmt.Errorf("there is no guest for the architecture %.40q", arch), "use an image for linux/amd64 or linux/arm64")
	}
	folder, err := filepath.Abs(filepath.Join(cacheFolder, "guest"))
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return "", fmt.Errorf("store the guest: %w", err)
	}
	names, err := embeddedNames()
	if err != nil {
		return "", fmt.Errorf("read the embedded guest: %w", err)
	}
	if name, found := names[arch]; found {
		return extract(embedded, arch, filepath.Join(folder, name))
	}
	return built(ctx, folder, arch, ownSource())
}

// contentNames returns the cache's name for each guest in files, by GOARCH.
func contentNames(files fs.FS) (map[string]string, error) {
	const prefix = "embedded/" + namePrefix
	paths, err := fs.Glob(files, prefix+"*")
	names := map[string]string{}
	for _, path := range paths {
		arch := strings.TrimPrefix(path, prefix)
		if names[arch], err = contentName(files, path, arch); err != nil {
			break
		}
	}
	return names, err
}

func contentName(files fs.FS, path, arch string) (string, error) {
	file, err := files.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	return fmt.Sprintf("%s%s-%x", namePrefix, arch, sum.Sum(nil)[:16]), err
}

// extract copies a guest out of files, unless path has it already.
func extract(files fs.FS, arch, path string) (string, error) {
	guest, err := files.Open("embedded/" + namePrefix + arch)
	if err != nil {
		return "", err
	}
	defer guest.Close()
	return path, store(guest, path)
}

// store writes a guest to path whole or not at all, unless it is there.
func store(guest fs.File, path string) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("store the guest: %w", err)
		}
	}()
	want, err := guest.Stat()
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
	if _, err := io.Copy(draft, guest); err != nil {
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
