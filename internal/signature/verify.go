package signature

import (
	"bytes"
	"context"
	"crypto"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"time"

	protocommon "github.com/sigstore/protobuf-specs/gen/pb-go/common/v1"
	"github.com/sigstore/sigstore-go/pkg/bundle"
	"github.com/sigstore/sigstore-go/pkg/fulcio/certificate"
	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/verify"
	sigstore "github.com/sigstore/sigstore/pkg/signature"

	"github.com/sbx/sbx/internal/textfile"
)

// MaxBundleSize is the limit in bytes. Real bundles are under 20 KiB.
const MaxBundleSize = 1 << 20

// Options matter only to keyless signatures.
type Options struct {
	Service Service
	// IgnoreTransparencyLog asks for a signed timestamp in place of a log entry.
	IgnoreTransparencyLog bool
}

// Result describes a verified signer.
type Result struct {
	// Key is "sha256:" and the digest of the public key's DER, or "" if keyless.
	Key              string
	Identity, Issuer string
	// Time is when a log or timestamp authority saw a keyless signature.
	Time time.Time
}

// Signer names the signer in one line that is safe to print.
func (r Result) Signer() string {
	if r.Key != "" {
		return "key " + r.Key
	}
	return fmt.Sprintf("%s (issuer %s)", printable(r.Identity), printable(r.Issuer))
}

// Verify checks that one of trusted signed payload. The only use of the network
// is to get the public trusted root, for a bundle that names a trusted identity.
func Verify(ctx context.Context, bundleJSON, payload []byte, trusted []Trusted, options Options) (Result, error) {
	signed, err := parseBundle(bundleJSON)
	if err != nil {
		return Result{}, err
	}
	// A statement about the payload, such as its provenance, does not approve it.
	message := signed.GetMessageSignature()
	if message == nil {
		return Result{}, fmt.Errorf("%w: it holds an attestation, not a signature", ErrMalformed)
	}
	sum := sha256.Sum256(payload)
	if digest := message.GetMessageDigest(); digest.GetAlgorithm() == protocommon.HashAlgorithm_SHA2_256 && !bytes.Equal(digest.GetDigest(), sum[:]) {
		return Result{}, fmt.Errorf("%w: it covers sha256:%.32x, not sha256:%x", ErrOtherContent, digest.GetDigest(), sum)
	}
	return verifyBundle(ctx, signed, payload, trusted, options)
}

func parseBundle(data []byte) (*bundle.Bundle, error) {
	if len(data) > MaxBundleSize {
		return nil, fmt.Errorf("%w: it is larger than %d MiB", ErrMalformed, MaxBundleSize>>20)
	}
	signed := new(bundle.Bundle)
	text, err := textfile.Decode(data)
	if err == nil {
		err = signed.UnmarshalJSON(text)
	}
	if err == nil {
		_, err = signed.SignatureContent()
	}
	if err != nil {
		return nil, malformed(err)
	}
	return signed, nil
}

func malformed(err error) error { return fmt.Errorf("%w: %w", ErrMalformed, foreignError{err}) }
func invalid(err error) error   { return fmt.Errorf("%w: %w", ErrInvalid, foreignError{err}) }

func verifyBundle(ctx context.Context, signed *bundle.Bundle, payload []byte, trusted []Trusted, options Options) (Result, error) {
	accepted, err := compileSigners(trusted)
	if err != nil {
		return Result{}, err
	}
	content, err := signed.VerificationContent()
	if err != nil {
		return Result{}, malformed(err)
	}
	if leaf := content.Certificate(); leaf != nil {
		return verifyKeyless(ctx, signed, leaf, payload, accepted, options)
	}
	// The bundle's hint is optional, so it chooses the error and not the key.
	refusal := ErrWrongKey
	for _, key := range accepted.keys {
		err := verifyWithKey(signed, payload, key)
		if err == nil {
			return Result{Key: fmt.Sprintf("sha256:%x", key.digest())}, nil
		}
		if key.hint() == signed.GetVerificationMaterial().GetPublicKey().GetHint() {
			refusal = invalid(err)
		}
	}
	return Result{}, refusal
}

func verifyWithKey(signed *bundle.Bundle, payload []byte, key publicKey) error {
	material := root.NewTrustedPublicKeyMaterial(func(string) (root.TimeConstrainedVerifier, error) {
		verifier, err := sigstore.LoadECDSAVerifier(key.key, crypto.SHA256)
		return root.NewExpiringKey(verifier, time.Time{}, time.Time{}), err
	})
	verifier, err := verify.NewVerifier(material, verify.WithNoObserverTimestamps())
	if err != nil {
		return err
	}
	_, err = verifier.Verify(signed, verify.NewPolicy(verify.WithArtifact(bytes.NewReader(payload)), verify.WithKey()))
	return err
}

func verifyKeyless(ctx context.Context, signed *bundle.Bundle, leaf *x509.Certificate, payload []byte, accepted signers, options Options) (Result, error) {
	claim, err := certificate.SummarizeCertificate(leaf)
	if err != nil {
		return Result{}, malformed(err)
	}
	if err := accepted.matchIdentity(claim.SubjectAlternativeName, claim.Issuer); err != nil {
		return Result{}, err
	}
	identity, err := verify.NewShortCertificateIdentity(claim.Issuer, "", claim.SubjectAlternativeName, "")
	if err != nil {
		return Result{}, malformed(err)
	}

	proofs := signed.GetVerificationMaterial()
	checks := []verify.VerifierOption{verify.WithTransparencyLog(1), verify.WithObserverTimestamps(1)}
	if options.IgnoreTransparencyLog {
		if len(proofs.GetTimestampVerificationData().GetRfc3161Timestamps()) == 0 {
			return Result{}, ErrNoTimestamp
		}
		checks = []verify.VerifierOption{verify.WithSignedTimestamps(1)}
	} else if len(proofs.GetTlogEntries()) == 0 {
		return Result{}, ErrNoLogEntry
	}
	material, err := options.Service.trustedRoot(ctx)
	if err != nil {
		return Result{}, err
	}
	// A private Sigstore need not run a certificate transparency log.
	if len(material.CTLogs()) > 0 {
		checks = append(checks, verify.WithSignedCertificateTimestamps(1))
	}
	verifier, err := verify.NewVerifier(material, checks...)
	if err != nil {
		return Result{}, err
	}
	verified, err := verifier.Verify(signed, verify.NewPolicy(verify.WithArtifact(bytes.NewReader(payload)), verify.WithCertificateIdentity(identity)))
	if err != nil {
		return Result{}, invalid(err)
	}
	return Result{Identity: claim.SubjectAlternativeName, Issuer: claim.Issuer, Time: verified.VerifiedTimestamps[0].Timestamp}, nil
}
