package scrub

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/pem"
	"path"
)

var (
	// addedCertificate matches the files in which the guest records each CA that it adds.
	addedCertificate = lazily(`/sbx-([0-9a-f]{24})\.(?:crt|pem)$`)
	certificate      = lazily(`-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----\r?\n?`)
)

func isPEM(name string) bool { return path.Ext(name) == ".pem" || path.Ext(name) == ".crt" }

// certificateName is the guest's name for a certificate, or "".
func certificateName(text []byte) string {
	block, _ := pem.Decode(text)
	if block == nil {
		return ""
	}
	digest := sha256.Sum256(block.Bytes)
	return hex.EncodeToString(digest[:12])
}

func certificateNames(bundle []byte) map[string]bool {
	names := map[string]bool{}
	for _, text := range certificate().FindAll(bundle, -1) {
		names[certificateName(text)] = true
	}
	return names
}

func withoutCertificates(bundle []byte, names map[string]bool) []byte {
	return certificate().ReplaceAllFunc(bundle, func(text []byte) []byte {
		if names[certificateName(text)] {
			return nil
		}
		return text
	})
}
