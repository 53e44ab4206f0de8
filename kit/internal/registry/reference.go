// Package registry moves manifests and blobs to and from OCI registries, with
// oras-go. It checks every digest, and knows nothing of a kit's layout.
package registry

import (
	_ "crypto/sha256" // go-digest knows only the hashes that are linked.
	"errors"
	"strings"

	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"
)

// Prefix may start a registry reference.
const Prefix = "oci://"

// Reference names a manifest. Digest, when set, outranks Tag.
type Reference struct {
	Host, Path, Tag string
	Digest          digest.Digest
}

// Parse reads [oci://][HOST/]PATH[:TAG][@DIGEST], in which the host defaults to
// Docker Hub and the tag to "latest". Its errors quote nothing of text.
func Parse(text string) (Reference, error) {
	text = strings.TrimPrefix(text, Prefix)
	if host, rest, ok := strings.Cut(text, "/"); ok && strings.ContainsAny(host, ".:") {
		// A host with no dot needs its port, or it would pass for a user of Docker Hub.
		if host = strings.ToLower(host); strings.Contains(host, ".") {
			host = strings.TrimSuffix(host, ":443")
		}
		if host == "registry-1.docker.io" {
			host = "docker.io"
		}
		text = host + "/" + rest
	}
	named, err := reference.ParseNormalizedNamed(text)
	if err != nil {
		return Reference{}, errors.New("it is not HOST/PATH:TAG or HOST/PATH@sha256:DIGEST, with the path in lower case and no login")
	}
	r := Reference{Host: reference.Domain(named), Path: reference.Path(named)}
	if tagged, ok := reference.TagNameOnly(named).(reference.Tagged); ok {
		r.Tag = tagged.Tag()
	}
	if digested, ok := named.(reference.Digested); ok {
		if r.Digest = digested.Digest(); r.Digest.Algorithm() != digest.SHA256 {
			return Reference{}, errors.New("its digest must be a sha256")
		}
	}
	return r, nil
}

// Location is HOST/PATH.
func (r Reference) Location() string { return r.Host + "/" + r.Path }

// At returns the reference to another manifest of the repository.
func (r Reference) At(manifest digest.Digest) Reference {
	return Reference{Host: r.Host, Path: r.Path, Digest: manifest}
}

func (r Reference) String() string {
	text := r.Location()
	if r.Tag != "" {
		text += ":" + r.Tag
	}
	if r.Digest != "" {
		text += "@" + r.Digest.String()
	}
	return text
}
