package signature

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// Trusted describes a signer to accept: either a Key, or an identity together
// with its issuer, each given in one of its two forms.
type Trusted struct {
	Key []byte // a public key in PEM

	// Identity matches whole. A * stands for any text, but not for an @ if the
	// pattern has one, so a branch's name cannot pose as a workflow's ref.
	Identity string
	Issuer   string
	// As in cosign, these match anywhere unless they have ^ and $.
	IdentityRegexp, IssuerRegexp string
}

// Validate reports what would make Verify refuse t itself.
func (t Trusted) Validate() error { return new(signers).add(t) }

type signers struct {
	keys       []publicKey
	identities []identityPattern
}

type identityPattern struct{ identity, issuer *regexp.Regexp }

func compileSigners(trusted []Trusted) (signers, error) {
	var all signers
	for i, t := range trusted {
		if err := all.add(t); err != nil {
			if len(trusted) > 1 {
				err = fmt.Errorf("trusted signer %d: %w", i+1, err)
			}
			return all, err
		}
	}
	return all, nil
}

func (s *signers) add(t Trusted) error {
	if t.Key != nil {
		if t.Identity+t.IdentityRegexp+t.Issuer+t.IssuerRegexp != "" {
			return errors.New("a signer is either a key or an identity with an issuer, not both")
		}
		key, err := parsePublicKey(t.Key)
		s.keys = append(s.keys, key)
		return err
	}
	anyText := ".*"
	if strings.Contains(t.Identity, "@") {
		anyText = "[^@]*"
	}
	identity, err := compilePattern("identity", strings.ReplaceAll(regexp.QuoteMeta(t.Identity), `\*`, anyText), t.IdentityRegexp)
	if err != nil {
		return err
	}
	issuer, err := compilePattern("issuer", regexp.QuoteMeta(t.Issuer), t.IssuerRegexp)
	s.identities = append(s.identities, identityPattern{identity, issuer})
	return err
}

func compilePattern(name, whole, anywhere string) (*regexp.Regexp, error) {
	expression := anywhere
	switch {
	case whole == "" && anywhere == "":
		return nil, fmt.Errorf("the %s is missing: a signer is a key, or an identity with its issuer", name)
	case whole != "" && anywhere != "":
		return nil, fmt.Errorf("the %s is given both as text and as a regular expression", name)
	case whole != "":
		expression = "^" + whole + "$"
	}
	pattern, err := regexp.Compile(expression)
	if err != nil {
		return nil, fmt.Errorf("the %s: %w", name, err)
	}
	return pattern, nil
}

func (s signers) matchIdentity(identity, issuer string) error {
	refusal := &IdentityError{Identity: identity, Issuer: issuer}
	for _, pattern := range s.identities {
		if pattern.identity.MatchString(identity) {
			if pattern.issuer.MatchString(issuer) {
				return nil
			}
			refusal.WrongIssuer = true
		}
	}
	return refusal
}
