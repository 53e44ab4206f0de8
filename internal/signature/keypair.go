package signature

import (
	"bytes"
	"context"
	"crypto"
	"crypto/sha256"
	"encoding/base64"

	protocommon "github.com/sigstore/protobuf-specs/gen/pb-go/common/v1"
)

// keypair presents a Key as sigstore-go's sign.Keypair.
type keypair struct{ *Key }

func (keypair) GetHashAlgorithm() protocommon.HashAlgorithm {
	return protocommon.HashAlgorithm_SHA2_256
}

func (keypair) GetSigningAlgorithm() protocommon.PublicKeyDetails {
	return protocommon.PublicKeyDetails_PKIX_ECDSA_P256_SHA_256
}

func (keypair) GetKeyAlgorithm() string            { return "ECDSA" }
func (k keypair) GetHint() []byte                  { return []byte(k.public.hint()) }
func (k keypair) GetPublicKey() crypto.PublicKey   { return k.public.key }
func (k keypair) GetPublicKeyPem() (string, error) { return string(k.public.pem()), nil }

func (k keypair) SignData(_ context.Context, data []byte) (signature, digest []byte, err error) {
	sum := sha256.Sum256(data)
	signature, err = k.private.SignMessage(bytes.NewReader(data))
	return signature, sum[:], err
}

// hint is the name that a bundle, ours or cosign's, gives the key.
func (p publicKey) hint() string { return base64.StdEncoding.EncodeToString(p.digest()) }
