package settings

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/atomicfile"
	"github.com/sbx/sbx/internal/textfile"
)

func checkAbsolute(value any) (any, error) {
	paths, _ := value.([]string)
	for _, path := range paths {
		if !filepath.IsAbs(path) {
			return nil, fmt.Errorf("%q is not an absolute path", path)
		}
	}
	return value, nil
}

func prepareCAs(value any) (any, error) {
	given, _ := value.([]string)
	paths := []string{}
	for _, written := range given {
		path, err := absolute(written)
		if err != nil {
			return nil, err
		}
		if _, err := ReadCertificates(path); err != nil {
			return nil, err
		}
		if !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	return paths, nil
}

// absolute expands ~ too, which the shell leaves alone inside JSON.
func absolute(path string) (string, error) {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		home, err := os.UserHomeDir()
		return filepath.Join(home, rest), err
	}
	return filepath.Abs(path)
}

// readPEM takes any encoding that an editor may have saved.
func readPEM(path string) ([]byte, error) {
	data, err := atomicfile.Read(path)
	if err != nil {
		return nil, err
	}
	if data == nil {
		return nil, fmt.Errorf("%s does not exist", path)
	}
	if text, err := textfile.Decode(data); err == nil {
		data = text
	}
	return data, nil
}

// ReadCertificates returns the certificates in a file of network.extraCAs as
// clean PEM. Anything else in the file, such as a private key, is left out.
func ReadCertificates(path string) ([]byte, error) {
	data, err := readPEM(path)
	if err != nil {
		return nil, err
	}
	var clean []byte
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		if _, err := x509.ParseCertificate(block.Bytes); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		clean = append(clean, pem.EncodeToMemory(&pem.Block{Type: block.Type, Bytes: block.Bytes})...)
	}
	if clean == nil {
		return nil, fmt.Errorf("%s holds no PEM certificate (text that starts with -----BEGIN CERTIFICATE-----)", path)
	}
	return clean, nil
}
