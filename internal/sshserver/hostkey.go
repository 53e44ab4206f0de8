package sshserver

import (
	"crypto/ed25519"
	"encoding/pem"
	"fmt"

	"golang.org/x/crypto/ssh"

	"github.com/sbx/sbx/internal/atomicfile"
	"github.com/sbx/sbx/internal/hint"
)

// HostKey returns the key in the file at path, which it makes on first use.
// SSH demands one, though it opens nothing and no sandbox sees it.
func HostKey(path string) (ssh.Signer, error) {
	unlock, err := atomicfile.Lock(path)
	if err != nil {
		return nil, err
	}
	defer unlock()
	stored, err := atomicfile.Read(path)
	if err == nil && stored == nil {
		stored, err = writeHostKey(path)
	}
	if err != nil {
		return nil, err
	}
	key, err := ssh.ParsePrivateKey(stored)
	if err != nil {
		return nil, hint.With(fmt.Errorf("read %s: %w", path, err), "delete it, and sbx makes another")
	}
	return key, nil
}

func writeHostKey(path string) ([]byte, error) {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	block, err := ssh.MarshalPrivateKey(key, "sbx")
	if err != nil {
		return nil, err
	}
	encoded := pem.EncodeToMemory(block)
	return encoded, atomicfile.Write(path, encoded, 0o600)
}
