package vault

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"filippo.io/age"

	"github.com/sbx/sbx/internal/atomicfile"
	"github.com/sbx/sbx/internal/hint"
)

const (
	keyName   = "key.txt"
	extension = ".age"
	lostKey   = "restore it from a backup, or remove every secret with `sbx secret rm` and set them again"
)

// Files keeps each value in an age file of its own, beside the key that opens
// them. Callers take turns to write.
type Files struct{ Folder string }

// InUse reports whether the folder holds any value.
func (f Files) InUse() bool {
	entries, _ := os.ReadDir(f.Folder)
	return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return strings.HasSuffix(e.Name(), extension) })
}

func (f Files) path(name string) string { return filepath.Join(f.Folder, name+extension) }

// Put implements [Vault].
func (f Files) Put(name, value string) error {
	key, err := f.key()
	if err != nil && !f.InUse() {
		key, err = f.newKey()
	}
	if err != nil {
		return err
	}
	var sealed bytes.Buffer
	writer, err := age.Encrypt(&sealed, key.Recipient())
	if err != nil {
		return err
	}
	_, err = io.WriteString(writer, value)
	if err := errors.Join(err, writer.Close()); err != nil {
		return err
	}
	return atomicfile.Write(f.path(name), sealed.Bytes(), 0o600)
}

// Get implements [Vault].
func (f Files) Get(name string) (string, error) {
	sealed, err := atomicfile.Read(f.path(name))
	if err != nil {
		return "", err
	}
	if sealed == nil {
		return "", ErrMissing
	}
	key, err := f.key()
	if err != nil {
		return "", err
	}
	// age's errors quote the file, which may hold a value pasted there by hand.
	if reader, err := age.Decrypt(bytes.NewReader(sealed), key); err == nil {
		if value, err := io.ReadAll(reader); err == nil {
			return string(value), nil
		}
	}
	return "", fmt.Errorf("%s is damaged, or was encrypted with another key", f.path(name))
}

// Remove implements [Vault].
func (f Files) Remove(name string) error {
	if err := os.Remove(f.path(name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (f Files) key() (*age.X25519Identity, error) {
	path := filepath.Join(f.Folder, keyName)
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, hint.With(fmt.Errorf("read the key to the secrets: %w", err), lostKey)
	}
	key, err := age.ParseX25519Identity(strings.TrimSpace(string(text)))
	if err != nil {
		return nil, hint.With(fmt.Errorf("the key to the secrets, %s, is damaged", path), lostKey)
	}
	return key, nil
}

func (f Files) newKey() (*age.X25519Identity, error) {
	key, err := age.GenerateX25519Identity()
	if err != nil {
		return nil, err
	}
	return key, atomicfile.Write(filepath.Join(f.Folder, keyName), []byte(key.String()+"\n"), 0o600)
}
