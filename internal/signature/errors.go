// Package signature signs and verifies bytes as Sigstore bundles that cosign
// also reads, with a key or with an OIDC identity.
package signature

import (
	"errors"
	"fmt"

	"github.com/sbx/sbx/internal/plaintext"
)

// The reasons why a bundle is refused, for errors.Is.
var (
	ErrMalformed     = errors.New("not a usable Sigstore bundle")
	ErrOtherContent  = errors.New("the signature is for other content")
	ErrWrongKey      = errors.New("signed with a key that is not trusted")
	ErrWrongIdentity = errors.New("signed by an identity that is not trusted")
	// ErrNoLogEntry and ErrNoTimestamp mean that a keyless bundle lacks the
	// proof of time that Options.IgnoreTransparencyLog selects.
	ErrNoLogEntry  = errors.New("the signature is not in a transparency log")
	ErrNoTimestamp = errors.New("the signature has no signed timestamp")
	// ErrInvalid means that the bundle names a trusted signer but does not prove it.
	ErrInvalid = errors.New("the signature is not valid")
)

// Other failures that callers may have a next step for.
var (
	ErrWrongPassword = errors.New("the password does not open the private key")
	ErrNoIdentity    = errors.New("keyless signing needs an identity, and there is no token and no way to open a browser")
	ErrNoTrustedRoot = errors.New("no Sigstore trusted root is available")
)

// IdentityError is ErrWrongIdentity with the signer that the bundle names.
// That name has not been verified.
type IdentityError struct {
	Identity, Issuer string
	// WrongIssuer is set when the identity is trusted, but from another issuer.
	WrongIssuer bool
}

func (e *IdentityError) Error() string {
	if e.WrongIssuer {
		return fmt.Sprintf("the signature names %s, but from the issuer %s, which is not trusted for it", printable(e.Identity), printable(e.Issuer))
	}
	return fmt.Sprintf("the signature names %s (issuer %s), which is not a trusted identity", printable(e.Identity), printable(e.Issuer))
}

func (e *IdentityError) Unwrap() error { return ErrWrongIdentity }

// foreignError is an error that may quote a bundle or a server's reply.
type foreignError struct{ error }

func (e foreignError) Error() string { return printable(e.error.Error()) }
func (e foreignError) Unwrap() error { return e.error }

func printable(text string) string {
	const limit = 500
	if runes := []rune(text); len(runes) > limit {
		text = string(runes[:limit]) + "…"
	}
	return plaintext.Line(text)
}
