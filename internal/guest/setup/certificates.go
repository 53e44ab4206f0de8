//go:build linux

package setup

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"iter"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/guest/protocol"
)

const (
	// localCertificates is read by update-ca-certificates. Our files in it are
	// also the record of what we have added.
	localCertificates = "/usr/local/share/ca-certificates"
	// redHatAnchors is read by update-ca-trust.
	redHatAnchors = "/etc/pki/ca-trust/source/anchors"
	// certificateLinks is where update-ca-certificates links to each file.
	certificateLinks = "/etc/ssl/certs"
)

// otherBundles are those of Red Hat, SUSE and Alpine.
func otherBundles() []string {
	return []string{"/etc/pki/tls/certs/ca-bundle.crt", "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}
}

// certificateSet maps our name for each certificate to its PEM.
type certificateSet map[string]string

// trust makes wanted the certificates that we add to the image's own.
func (s *system) trust(wantedPEM []byte) error {
	stored, err := s.storedCertificates()
	if err != nil {
		return err
	}
	bundles := slices.DeleteFunc(append([]string{protocol.CABundlePath}, otherBundles()...), func(p string) bool { return !s.exists(p) })
	var current string
	if len(bundles) > 0 {
		if current, err = s.read(bundles[0]); err != nil {
			return err
		}
	}
	if !s.exists(protocol.CABundlePath) {
		// Variables name this path, so it must hold the image's roots as well.
		if err := s.write(protocol.CABundlePath, current, 0o644); err != nil {
			return err
		}
		bundles = append(bundles, protocol.CABundlePath)
	}

	// One that the image has is not ours to add, or ever to remove.
	ours, present := parseCertificates(string(wantedPEM)), parseCertificates(current)
	maps.DeleteFunc(ours, func(name, _ string) bool { return present[name] != "" && !slices.Contains(stored, name) })
	stale := slices.DeleteFunc(stored, func(name string) bool { return ours[name] != "" })

	for name, text := range ours {
		if err := s.store(name, text); err != nil {
			return err
		}
	}
	for _, bundle := range bundles {
		content, err := s.read(bundle)
		if err == nil {
			err = s.write(bundle, editBundle(content, ours, stale), 0o644)
		}
		if err != nil {
			return err
		}
	}
	for _, name := range stale {
		if err := s.discard(name); err != nil {
			return err
		}
	}
	return nil
}

func (s *system) storedCertificates() ([]string, error) {
	entries, err := os.ReadDir(s.resolve(localCertificates))
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		name, isCertificate := strings.CutSuffix(entry.Name(), ".crt")
		digest, isOurs := strings.CutPrefix(name, "sbx-")
		if decoded, err := hex.DecodeString(digest); isCertificate && isOurs && err == nil && len(decoded) == nameDigestSize {
			names = append(names, name)
		}
	}
	return names, nil
}

func (s *system) store(name, text string) error {
	err := s.write(path.Join(localCertificates, name+".crt"), text, 0o644)
	if err == nil && s.exists(redHatAnchors) {
		err = s.write(path.Join(redHatAnchors, name+".crt"), text, 0o644)
	}
	return err
}

func (s *system) discard(name string) error {
	folder := s.resolve(certificateLinks)
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if target, _ := os.Readlink(path.Join(folder, entry.Name())); target == name+".pem" || path.Base(target) == name+".crt" {
			if err := s.remove(path.Join(certificateLinks, entry.Name())); err != nil {
				return err
			}
		}
	}
	return errors.Join(s.remove(path.Join(redHatAnchors, name+".crt")), s.remove(path.Join(localCertificates, name+".crt")))
}

// editBundle adds and removes certificates, and keeps all other text as it is.
func editBundle(content string, add certificateSet, remove []string) string {
	var edited strings.Builder
	missing := maps.Clone(add)
	for text, block := range pieces(content) {
		if block != nil {
			name := certificateName(block)
			delete(missing, name)
			if slices.Contains(remove, name) {
				continue
			}
		}
		edited.WriteString(text)
	}
	result := edited.String()
	for _, name := range slices.Sorted(maps.Keys(missing)) {
		result = endLine(result) + missing[name]
	}
	return result
}

func parseCertificates(content string) certificateSet {
	set := certificateSet{}
	for text, block := range pieces(content) {
		if block != nil {
			set[certificateName(block)] = endLine(text)
		}
	}
	return set
}

const nameDigestSize = 12

func certificateName(block *pem.Block) string {
	digest := sha256.Sum256(block.Bytes)
	return "sbx-" + hex.EncodeToString(digest[:nameDigestSize])
}

// pieces splits content into certificates, and the text around them with a nil block.
func pieces(content string) iter.Seq2[string, *pem.Block] {
	const begin, end = "-----BEGIN CERTIFICATE-----", "-----END CERTIFICATE-----"
	return func(yield func(string, *pem.Block) bool) {
		start, position := 0, 0
		for line := range strings.Lines(content) {
			if strings.HasPrefix(line, begin) {
				if !yield(content[start:position], nil) {
					return
				}
				start = position
			}
			position += len(line)
			if strings.HasPrefix(line, end) && strings.HasPrefix(content[start:], begin) {
				block, _ := pem.Decode([]byte(content[start:position]))
				if !yield(content[start:position], block) {
					return
				}
				start = position
			}
		}
		yield(content[start:], nil)
	}
}
