package template

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"time"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/textfile"
)

// HostCertificates returns the authorities that this host trusts, as PEM: those
// of SSL_CERT_FILE, the system's bundle and, on macOS, the system keychain.
// It holds each certificate once, and no key that shared a file with one.
func HostCertificates() ([]byte, error) {
	var extra []byte
	if runtime.GOOS == "darwin" {
		extra = keychainCertificates()
	}
	return hostCertificates(os.Getenv("SSL_CERT_FILE"), []string{
		"/etc/ssl/certs/ca-certificates.crt", // Debian, Ubuntu, Arch
		"/etc/pki/tls/certs/ca-bundle.crt",   // Fedora
		"/etc/ssl/ca-bundle.pem",             // openSUSE
		"/etc/ssl/cert.pem",                  // macOS, Alpine
	}, extra)
}

func hostCertificates(ownFile string, systemFiles []string, extra []byte) ([]byte, error) {
	var sources [][]byte
	if ownFile != "" {
		data, err := os.ReadFile(ownFile)
		if err == nil && len(certificateBlocks(data)) == 0 {
			err = fmt.Errorf("%s holds no PEM certificate", ownFile)
		}
		if err != nil {
			return nil, hint.With(fmt.Errorf("read SSL_CERT_FILE: %w", err), "correct or unset SSL_CERT_FILE, then run `sbx daemon stop`")
		}
		sources = append(sources, data)
	}
	for _, path := range systemFiles {
		if data, err := os.ReadFile(path); err == nil {
			sources = append(sources, data)
			break
		}
	}
	var bundle []byte
	seen := map[string]bool{}
	for _, source := range append(sources, extra) {
		for _, certificate := range certificateBlocks(source) {
			if !seen[string(certificate)] {
				seen[string(certificate)] = true
				bundle = append(bundle, certificate...)
			}
		}
	}
	if len(bundle) == 0 {
		return nil, hint.With(errors.New("this host has no CA certificates"), "install the package ca-certificates, or set SSL_CERT_FILE")
	}
	return bundle, nil
}

func certificateBlocks(data []byte) (certificates [][]byte) {
	if text, err := textfile.Decode(data); err == nil {
		data = text
	}
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			certificates = append(certificates, pem.EncodeToMemory(&pem.Block{Type: block.Type, Bytes: block.Bytes}))
		}
	}
	return certificates
}

// keychainCertificates returns those in the system keychain that macOS trusts.
// Being in the keychain is not enough: a distrusted one is kept there too.
func keychainCertificates() (trusted []byte) {
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	all, _ := exec.CommandContext(ctx, "/usr/bin/security", "find-certificate", "-a", "-p", "/Library/Keychains/System.keychain").Output()
	for _, encoded := range certificateBlocks(all) {
		block, _ := pem.Decode(encoded)
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil || !certificate.IsCA {
			continue
		}
		// Without roots of its own, Verify asks macOS.
		if _, err := certificate.Verify(x509.VerifyOptions{KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}}); err == nil {
			trusted = append(trusted, encoded...)
		}
	}
	return trusted
}
