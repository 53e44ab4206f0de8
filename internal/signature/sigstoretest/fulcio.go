package sigstoretest

import (
	"crypto/ecdsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/json"
	"errors"
	"math/big"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/sigstore/sigstore-go/pkg/fulcio/certificate"
	"github.com/sigstore/sigstore/pkg/cryptoutils"
	"golang.org/x/crypto/cryptobyte"
)

func (s *Sigstore) signingCertificate(w http.ResponseWriter, r *http.Request) error {
	identity, err := s.identityOf(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
	if err != nil {
		return err
	}
	var body struct {
		PublicKeyRequest struct {
			PublicKey         struct{ Content string }
			ProofOfPossession []byte
		}
	}
	if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
		return err
	}
	parsed, err := cryptoutils.UnmarshalPEMToPublicKey([]byte(body.PublicKeyRequest.PublicKey.Content))
	if err != nil {
		return err
	}
	key, ok := parsed.(*ecdsa.PublicKey)
	if !ok || !ecdsa.VerifyASN1(key, hash([]byte(identity.Subject)), body.PublicKeyRequest.ProofOfPossession) {
		return errors.New("the proof of possession is wrong")
	}

	now := time.Now()
	template := &x509.Certificate{
		SerialNumber: big.NewInt(now.UnixNano()), NotBefore: now, NotAfter: now.Add(10 * time.Minute),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageCodeSigning},
		ExtraExtensions: []pkix.Extension{{Id: certificate.OIDIssuerV2, Value: must(asn1.MarshalWithParams(identity.Issuer, "utf8"))}},
	}
	if identity.Email != "" {
		template.EmailAddresses = []string{identity.Email}
	} else {
		template.URIs = []*url.URL{must(url.Parse(identity.Subject))}
	}
	template.ExtraExtensions = append(template.ExtraExtensions, s.certificateTimestamp(s.fulcio.issue(template, key), now))
	chain := []string{
		string(must(cryptoutils.MarshalCertificateToPEM(s.fulcio.issue(template, key)))),
		string(must(cryptoutils.MarshalCertificateToPEM(s.fulcio.certificate))),
	}
	return reply(w, http.StatusOK, map[string]any{"signedCertificateEmbeddedSct": map[string]any{"chain": map[string]any{"certificates": chain}}})
}

// certificateTimestamp makes the extension of RFC 6962, sections 3.2 and 3.3,
// for a certificate that is the final one but for that extension.
func (s *Sigstore) certificateTimestamp(draft *x509.Certificate, now time.Time) pkix.Extension {
	const version1, certificateTimestamp, precertificate, noExtensions, sha256WithECDSA = 0, 0, 1, 0, 0x0403
	var signed, list cryptobyte.Builder
	signed.AddUint8(version1)
	signed.AddUint8(certificateTimestamp)
	signed.AddUint64(uint64(now.UnixMilli()))
	signed.AddUint16(precertificate)
	signed.AddBytes(keyID(s.fulcio.key))
	signed.AddUint24LengthPrefixed(func(b *cryptobyte.Builder) { b.AddBytes(draft.RawTBSCertificate) })
	signed.AddUint16(noExtensions)

	list.AddUint16LengthPrefixed(func(b *cryptobyte.Builder) {
		b.AddUint16LengthPrefixed(func(b *cryptobyte.Builder) {
			b.AddUint8(version1)
			b.AddBytes(keyID(s.ctKey))
			b.AddUint64(uint64(now.UnixMilli()))
			b.AddUint16(noExtensions)
			b.AddUint16(sha256WithECDSA)
			b.AddUint16LengthPrefixed(func(b *cryptobyte.Builder) { b.AddBytes(sign(s.ctKey, signed.BytesOrPanic())) })
		})
	})
	return pkix.Extension{Id: asn1.ObjectIdentifier{1, 3, 6, 1, 4, 1, 11129, 2, 4, 2}, Value: must(asn1.Marshal(list.BytesOrPanic()))}
}
