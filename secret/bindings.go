package secret

import (
	"bytes"
	"cmp"
	"fmt"

	"github.com/sbx/sbx/internal/atomicfile"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/secret/internal/bindingfile"
)

// Bindings is the file that records the domains to which the user lets each
// service's API key or login go. Docker's sbx reads and writes the same file. It is safe
// for concurrent use.
type Bindings struct {
	path string
	file *atomicfile.Watcher[bindingfile.Approvals]
}

// NewBindings reads nothing yet. A missing file approves nothing.
func NewBindings(path string) *Bindings {
	return &Bindings{path, atomicfile.NewWatcher(path, bindingfile.Parse)}
}

// Allows reports whether the user has approved the service for a domain as a
// kit declares it. The texts must be equal but for case: an approved pattern
// does not cover other spellings. A change to the file applies at once. With an
// error, the answer is false.
func (b *Bindings) Allows(service, domain string) (bool, error) {
	return b.allows(bindingfile.APIKey, service, domain)
}

// AllowsOAuth is [Bindings.Allows] for the service's login, which is approved apart.
func (b *Bindings) AllowsOAuth(service, domain string) (bool, error) {
	return b.allows(bindingfile.OAuth, service, domain)
}

func (b *Bindings) allows(how bindingfile.Mechanism, service, domain string) (bool, error) {
	approvals, err := b.file.Current()
	if err != nil {
		return false, b.explain(err)
	}
	return approvals.Has(how, service, domain), nil
}

// Approve adds domains to those approved for the service. The rest of the file,
// comments included, is kept.
func (b *Bindings) Approve(service string, domains []string) error {
	return b.approve(bindingfile.APIKey, service, domains)
}

// ApproveOAuth is [Bindings.Approve] for the service's login.
func (b *Bindings) ApproveOAuth(service string, domains []string) error {
	return b.approve(bindingfile.OAuth, service, domains)
}

func (b *Bindings) approve(how bindingfile.Mechanism, service string, domains []string) error {
	if err := CheckService(service); err != nil || len(domains) == 0 {
		return err
	}
	return b.edit(func(before []byte) ([]byte, error) { return bindingfile.Add(before, how, service, domains) })
}

// Remove withdraws all that is approved for the service. The rest of the file is kept.
func (b *Bindings) Remove(service string) error {
	return b.edit(func(before []byte) ([]byte, error) { return bindingfile.Remove(before, service) })
}

func (b *Bindings) edit(change func([]byte) ([]byte, error)) error {
	unlock, err := atomicfile.Lock(b.path)
	if err != nil {
		return err
	}
	defer unlock()
	before, err := atomicfile.Read(b.path)
	if err != nil {
		return b.explain(err)
	}
	after, err := change(before)
	if err != nil {
		return b.explain(err)
	}
	if bytes.Equal(before, after) {
		return nil
	}
	return atomicfile.Write(b.path, after, 0o600)
}

func (b *Bindings) explain(err error) error {
	return hint.With(fmt.Errorf("credential bindings in %s: %w", b.path, err), "%s", cmp.Or(hint.Of(err),
		"correct the file, whose shape is `bindings: {SERVICE: {apiKey: {domains: [HOST]}}}`, or delete it to be asked again"))
}
