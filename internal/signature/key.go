package signature

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/sigstore/cosign/v2/pkg/cosign"
	sigstore "github.com/sigstore/sigstore/pkg/signature"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/internal/textfile"
)

const (
	maxKeySize = 64 << 10
	keygenHint = "make a pair with: sbx kit keygen"
)

// Key is a private P-256 key.
type Key struct {
	private   sigstore.Signer
	public    publicKey
	encrypted bool
}

// PublicPEM returns the key that verifies k's signatures.
func (k *Key) PublicPEM() []byte { return k.public.pem() }

// GenerateKey makes a P-256 pair in cosign's formats. The password may be empty.
func GenerateKey(password []byte) (privatePEM, publicPEM []byte, err error) {
	pair, err := cosign.GenerateKeyPair(func(bool) ([]byte, error) { return password, nil })
	if err != nil {
		return nil, nil, fmt.Errorf("generate a key: %w", err)
	}
	return pair.PrivateBytes, pair.PublicBytes, nil
}

// IsEncryptedKey reports whether data starts as the private keys of GenerateKey and cosign do.
func IsEncryptedKey(data []byte) bool {
	return bytes.HasPrefix(data, []byte("-----BEGIN "+cosign.SigstorePrivateKeyPemType)) || bytes.HasPrefix(data, []byte("-----BEGIN "+cosign.CosignPrivateKeyPemType))
}

// LoadKey reads a key that cosign encrypted, or a plain PKCS #8 or SEC 1 one.
// Only an encrypted key calls password; nil stands for the empty password.
func LoadKey(data []byte, password func() ([]byte, error)) (*Key, error) {
	block, err := keyBlock(data)
	if err != nil {
		return nil, err
	}
	var private any
	switch block.Type {
	case cosign.SigstorePrivateKeyPemType, cosign.CosignPrivateKeyPemType:
		return decryptKey(block, password)
	case "PRIVATE KEY":
		private, err = x509.ParsePKCS8PrivateKey(block.Bytes)
	case "EC PRIVATE KEY":
		if strings.Contains(block.Headers["Proc-Type"], "ENCRYPTED") {
			return nil, errOpenSSLEncryption()
		}
		private, err = x509.ParseECPrivateKey(block.Bytes)
	case "ENCRYPTED PRIVATE KEY":
		return nil, errOpenSSLEncryption()
	case "PUBLIC KEY":
		return nil, hint.With(errors.New("this is a public key, and signing needs the private one"), "name the other file of the pair")
	default:
		return nil, hint.With(fmt.Errorf("a PEM block of type %q is not an ECDSA P-256 private key", printable(block.Type)), keygenHint)
	}
	if err != nil {
		return nil, fmt.Errorf("the private key is damaged, or not ECDSA P-256: %w", err)
	}
	ecdsaKey, ok := private.(*ecdsa.PrivateKey)
	if !ok {
		return nil, errKeyType(private)
	}
	return plainKey(ecdsaKey)
}

// LoadKeyFile is LoadKey for a file. It refuses a plain key that group or
// others can read. After a wrong password it tries each of the others in turn.
func LoadKeyFile(path string, password func() ([]byte, error), others ...func() ([]byte, error)) (*Key, error) {
	data, mode, err := readSmallFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the private key: %w", err)
	}
	key, err := LoadKey(data, password)
	for _, other := range others {
		if errors.Is(err, ErrWrongPassword) {
			key, err = LoadKey(data, other)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if !key.encrypted && mode.IsRegular() && mode.Perm()&0o044 != 0 {
		return nil, hint.With(fmt.Errorf("%s: the private key is not encrypted, and other users can read it (mode %04o)", path, mode.Perm()),
			"run: %s", plaintext.ShellWords("chmod", "600", path))
	}
	return key, nil
}

// readSmallFile reads one byte past maxKeySize at most. It also reads pipes.
func readSmallFile(path string) ([]byte, fs.FileMode, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, 0, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, 0, err
	}
	data, err := io.ReadAll(io.LimitReader(file, maxKeySize+1))
	return data, info.Mode(), err
}

func keyBlock(data []byte) (*pem.Block, error) {
	if len(data) > maxKeySize {
		return nil, fmt.Errorf("a key may be at most %d KiB", maxKeySize>>10)
	}
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("the key is not in PEM format: %w", err)
	}
	for {
		var block *pem.Block
		if block, text = pem.Decode(text); block == nil {
			return nil, errors.New("the key is not in PEM format: it has no whole block from -----BEGIN to -----END")
		}
		// OpenSSL writes the curve's name before the key.
		if block.Type != "EC PARAMETERS" {
			return block, nil
		}
	}
}

func decryptKey(block *pem.Block, password func() ([]byte, error)) (*Key, error) {
	var secret []byte
	if password != nil {
		var err error
		if secret, err = password(); err != nil {
			return nil, err
		}
	}
	private, err := cosign.LoadPrivateKey(pem.EncodeToMemory(block), secret, nil)
	if err != nil {
		// The library has no error value for this.
		if strings.Contains(err.Error(), "decryption failed") {
			return nil, hint.With(ErrWrongPassword, "give the password that the key was made with, at the prompt or in COSIGN_PASSWORD")
		}
		return nil, fmt.Errorf("the encrypted key is damaged: %w", foreignError{err})
	}
	return newKey(private, true)
}

func plainKey(private *ecdsa.PrivateKey) (*Key, error) {
	signer, err := sigstore.LoadECDSASigner(private, crypto.SHA256)
	if err != nil {
		return nil, err
	}
	return newKey(signer, false)
}

func newKey(private sigstore.Signer, encrypted bool) (*Key, error) {
	anyPublic, err := private.PublicKey()
	if err != nil {
		return nil, err
	}
	public, err := newPublicKey(anyPublic)
	if err != nil {
		return nil, err
	}
	return &Key{private: private, public: public, encrypted: encrypted}, nil
}

func errOpenSSLEncryption() error {
	return hint.With(errors.New("the private key has OpenSSL's encryption, and only cosign's is supported"),
		"write a plain copy with: openssl pkey -in KEY -out plain.key")
}

func errKeyType(key any) error {
	kind, _, _ := strings.Cut(strings.TrimPrefix(fmt.Sprintf("%T", key), "*"), ".")
	if public, ok := key.(*ecdsa.PublicKey); ok {
		kind += " " + public.Params().Name
	}
	return hint.With(fmt.Errorf("the key is %s, and only ECDSA P-256 is supported", strings.ToUpper(kind)), keygenHint)
}

type publicKey struct {
	key *ecdsa.PublicKey
	der []byte
}

func newPublicKey(key crypto.PublicKey) (publicKey, error) {
	ecdsaKey, ok := key.(*ecdsa.PublicKey)
	if !ok || ecdsaKey.Curve != elliptic.P256() {
		return publicKey{}, errKeyType(key)
	}
	der, err := x509.MarshalPKIXPublicKey(ecdsaKey)
	return publicKey{ecdsaKey, der}, err
}

func parsePublicKey(data []byte) (publicKey, error) {
	block, err := keyBlock(data)
	if err != nil {
		return publicKey{}, err
	}
	if block.Type != "PUBLIC KEY" {
		return publicKey{}, hint.With(fmt.Errorf("a PEM block of type %q is not a public key", printable(block.Type)), "name the public file of the pair, which often ends in .pub")
	}
	key, err := x509.ParsePKIXPublicKey(block.Bytes)
	if err != nil {
		return publicKey{}, fmt.Errorf("the public key is damaged: %w", err)
	}
	return newPublicKey(key)
}

func (p publicKey) pem() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: p.der})
}

func (p publicKey) digest() []byte {
	sum := sha256.Sum256(p.der)
	return sum[:]
}
