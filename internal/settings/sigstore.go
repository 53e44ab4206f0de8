package settings

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"path/filepath"

	"github.com/sbx/sbx/internal/atomicfile"
	"github.com/sbx/sbx/internal/signature"
)

// The keys that point at a private Sigstore. All empty means the public one.
const (
	SigstoreFulcioURL    = "sigstore.fulcioURL"
	SigstoreRekorURL     = "sigstore.rekorURL"
	SigstoreTimestampURL = "sigstore.timestampURL"
	SigstoreOIDCIssuer   = "sigstore.oidcIssuer"
	SigstoreOIDCClientID = "sigstore.oidcClientID"
	SigstoreTrustedRoot  = "sigstore.trustedRoot"
)

func sigstoreDefinitions() []definition {
	address := func(key, description string) definition {
		return definition{key: key, kind: kindString, fallback: "", check: checkServiceURL, description: description}
	}
	return []definition{
		address(SigstoreFulcioURL, "A private Sigstore's certificate authority"),
		address(SigstoreRekorURL, "A private Sigstore's transparency log"),
		address(SigstoreTimestampURL, "A private Sigstore's timestamp authority, with the whole path"),
		address(SigstoreOIDCIssuer, "Where the browser signs in for keyless signing"),
		{
			key: SigstoreOIDCClientID, kind: kindString, fallback: "sigstore",
			description: "The client ID that sbx has at that issuer",
		},
		{
			key: SigstoreTrustedRoot, kind: kindString, fallback: "", check: checkRootPath, prepare: prepareRoot,
			description: "A trusted_root.json to use in place of the public Sigstore's",
		},
	}
}

// checkServiceURL does not repeat the value, which may hold a password.
func checkServiceURL(value any) (any, error) {
	text, _ := value.(string)
	if text == "" {
		return value, nil
	}
	if address, err := url.Parse(text); err == nil && address.Host != "" && address.User == nil {
		ip, _ := netip.ParseAddr(address.Hostname())
		if address.Scheme == "https" || address.Scheme == "http" && (ip.IsLoopback() || address.Hostname() == "localhost") {
			return value, nil
		}
	}
	return nil, errors.New("the value must be an https:// URL (or http:// for a loopback address) with no login in it")
}

func checkRootPath(value any) (any, error) {
	if path, _ := value.(string); path != "" && !filepath.IsAbs(path) {
		return nil, fmt.Errorf("%q is not an absolute path", path)
	}
	return value, nil
}

func prepareRoot(value any) (any, error) {
	written, _ := value.(string)
	if written == "" {
		return value, nil
	}
	path, err := absolute(written)
	if err == nil {
		_, err = ReadTrustedRoot(path)
	}
	return path, err
}

// ReadTrustedRoot reads and checks the file of sigstore.trustedRoot.
func ReadTrustedRoot(path string) ([]byte, error) {
	data, err := atomicfile.Read(path)
	if err != nil {
		return nil, err
	}
	if data == nil {
		return nil, fmt.Errorf("%s does not exist", path)
	}
	if err := signature.CheckTrustedRoot(data); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return data, nil
}
