// Package vault keeps named values out of sight: in the operating system's
// keyring, or in files encrypted with age.
package vault

import "errors"

// ErrMissing means that the vault answered, and holds no value of that name.
var ErrMissing = errors.New("the stored value is gone")

// Vault is a place for values. Names are safe as file names, and each is
// written once.
type Vault interface {
	Put(name, value string) error
	// Get returns [ErrMissing] for an unknown name.
	Get(name string) (string, error)
	// Remove succeeds for an unknown name.
	Remove(name string) error
}
