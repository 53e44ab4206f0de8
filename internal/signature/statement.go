package signature

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	intoto "github.com/in-toto/attestation/go/v1"
	"github.com/sigstore/sigstore-go/pkg/bundle"
	"github.com/sigstore/sigstore-go/pkg/sign"
	"google.golang.org/protobuf/encoding/protojson"
)

// maxStatementSize leaves room in a bundle for base64 and the proofs.
const maxStatementSize = MaxBundleSize / 2

// SignStatement returns a bundle with an in-toto statement, given as JSON, in a
// DSSE envelope.
func (s *Signer) SignStatement(ctx context.Context, statement []byte) ([]byte, error) {
	if len(statement) > maxStatementSize {
		return nil, fmt.Errorf("a statement may be at most %d KiB", maxStatementSize>>10)
	}
	var parsed intoto.Statement
	err := protojson.Unmarshal(statement, &parsed)
	if err == nil {
		err = parsed.Validate()
	}
	if err != nil {
		return nil, fmt.Errorf("not an in-toto statement: %w", err)
	}
	return s.sign(ctx, &sign.DSSEData{Data: statement, PayloadType: bundle.IntotoMediaType})
}

// VerifyStatement is Verify for an attestation that must have the SHA-256 of
// subject among its subjects. It returns the statement's JSON.
func VerifyStatement(ctx context.Context, bundleJSON, subject []byte, trusted []Trusted, options Options) ([]byte, Result, error) {
	signed, err := parseAttestation(bundleJSON, subject)
	if err != nil {
		return nil, Result{}, err
	}
	result, err := verifyBundle(ctx, signed, subject, trusted, options)
	if err != nil {
		return nil, Result{}, err
	}
	return signed.GetDsseEnvelope().GetPayload(), result, nil
}

// UnverifiedStatement returns the statement about subject that a bundle holds,
// whoever signed it.
func UnverifiedStatement(bundleJSON, subject []byte) ([]byte, error) {
	signed, err := parseAttestation(bundleJSON, subject)
	if err != nil {
		return nil, err
	}
	return signed.GetDsseEnvelope().GetPayload(), nil
}

func parseAttestation(bundleJSON, subject []byte) (*bundle.Bundle, error) {
	signed, err := parseBundle(bundleJSON)
	if err != nil {
		return nil, err
	}
	envelope, err := signed.Envelope()
	if err != nil {
		return nil, fmt.Errorf("%w: it holds no attestation", ErrMalformed)
	}
	statement, err := envelope.Statement()
	if err != nil {
		return nil, malformed(err)
	}
	sum := sha256.Sum256(subject)
	digest := hex.EncodeToString(sum[:])
	if !slices.ContainsFunc(statement.GetSubject(), func(s *intoto.ResourceDescriptor) bool { return s.GetDigest()["sha256"] == digest }) {
		return nil, fmt.Errorf("%w: the statement is not about sha256:%s", ErrOtherContent, digest)
	}
	return signed, nil
}
