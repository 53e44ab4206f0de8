//go:build linux

package setup

import (
	"encoding/asn1"
	"strings"
	"time"

	"github.com/pavlo-v-chernykh/keystore-go/v4"

	"github.com/sbx/sbx/internal/guest/protocol"
)

// javaStorePassword is the one that Java's tools expect. The JKS format uses it
// only for a checksum, which a reader without the password skips.
const javaStorePassword = "changeit"

// writeJavaTrustStore copies the CA bundle into a store for Java. The same
// bundle always gives the same bytes, so the file changes only with it.
func (s *system) writeJavaTrustStore() error {
	bundle, err := s.read(protocol.CABundlePath)
	if err != nil {
		return err
	}
	store := keystore.New(keystore.WithOrderedAliases())
	for _, block := range pieces(bundle) {
		// Java refuses the whole store over one entry that it cannot read.
		if block == nil || !isSigned(block.Bytes) {
			continue
		}
		entry := keystore.TrustedCertificateEntry{
			CreationTime: time.Unix(0, 0),
			Certificate:  keystore.Certificate{Type: "X.509", Content: block.Bytes},
		}
		if err := store.SetTrustedCertificateEntry(certificateName(block), entry); err != nil {
			return err
		}
	}
	var content strings.Builder
	if err := store.Store(&content, []byte(javaStorePassword)); err != nil {
		return err
	}
	return s.write(protocol.JavaTrustStorePath, content.String(), 0o644)
}

// isSigned checks a certificate's outline (RFC 5280, 4.1). crypto/x509 would
// also refuse roots that Java accepts, such as those with a negative serial number.
func isSigned(der []byte) bool {
	var outline struct {
		Content, Algorithm asn1.RawValue
		Signature          asn1.BitString
	}
	rest, err := asn1.Unmarshal(der, &outline)
	return err == nil && len(rest) == 0
}
