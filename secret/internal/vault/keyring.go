package vault

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/zalando/go-keyring"

	"github.com/sbx/sbx/internal/hint"
)

// defaultPatience leaves time to answer the keyring's own password dialog.
const defaultPatience = 30 * time.Second

// ErrNoKeyring means that no keyring could be reached, so nothing was sent to one.
var ErrNoKeyring = errors.New("no session bus answers")

// Keyring keeps values in the macOS keychain or the Secret Service.
type Keyring struct {
	// Service groups the entries of one home.
	Service string
	// Patience bounds each call; zero means 30 seconds.
	Patience time.Duration
}

// Put implements [Vault].
func (k Keyring) Put(name, value string) error {
	_, err := k.call(func() (string, error) { return "", keyring.Set(k.Service, name, value) })
	return err
}

// Get implements [Vault].
func (k Keyring) Get(name string) (string, error) {
	return k.call(func() (string, error) { return keyring.Get(k.Service, name) })
}

// Remove implements [Vault].
func (k Keyring) Remove(name string) error {
	_, err := k.call(func() (string, error) { return "", keyring.Delete(k.Service, name) })
	if errors.Is(err, ErrMissing) {
		return nil
	}
	return err
}

// call abandons an operation that outlasts its patience, since the library
// cannot cancel one.
func (k Keyring) call(operation func() (string, error)) (string, error) {
	type answer struct {
		value string
		err   error
	}
	patience := cmp.Or(k.Patience, defaultPatience)
	done := make(chan answer, 1)
	go func() {
		var a answer
		if a.err = reachKeyring(); a.err == nil {
			a.value, a.err = operation()
		}
		done <- a
	}()
	var a answer
	select {
	case a = <-done:
	case <-time.After(patience):
		a.err = fmt.Errorf("no answer in %s", patience)
	}
	switch {
	case a.err == nil:
		return a.value, nil
	case errors.Is(a.err, keyring.ErrNotFound):
		return "", ErrMissing
	}
	return "", hint.With(fmt.Errorf("the keyring is locked or unavailable: %w", a.err),
		"unlock the keyring, run `sbx daemon stop` and try again from your desktop session; "+
			"to do without one, remove any secrets with `sbx secret rm` and run `sbx settings set secret.store file`")
}
