package signature

import (
	"context"
	"fmt"

	"github.com/sigstore/sigstore-go/pkg/sign"
	"google.golang.org/protobuf/encoding/protojson"
)

// BundleType is the media type of what a Signer makes.
const BundleType = "application/vnd.dev.sigstore.bundle.v0.3+json"

// Signer makes bundles. It is safe for concurrent use.
type Signer struct {
	key     *Key
	keyless *keyless // nil when the key is the user's own
}

// NewKeySigner returns a Signer that never uses the network.
func NewKeySigner(key *Key) *Signer { return &Signer{key: key} }

// Sign returns the JSON of a bundle with a message signature over payload.
func (s *Signer) Sign(ctx context.Context, payload []byte) ([]byte, error) {
	return s.sign(ctx, &sign.PlainData{Data: payload})
}

func (s *Signer) sign(ctx context.Context, content sign.Content) ([]byte, error) {
	options := sign.BundleOptions{Context: ctx}
	if s.keyless != nil {
		var err error
		if options, err = s.keyless.bundleOptions(ctx, keypair{s.key}); err != nil {
			return nil, err
		}
	}
	signed, err := sign.Bundle(content, keypair{s.key}, options)
	if err != nil {
		return nil, fmt.Errorf("sign: %w", foreignError{err})
	}
	data, err := protojson.Marshal(signed)
	if err != nil {
		return nil, err
	}
	return append(data, '\n'), nil
}
