package settings

import (
	"bytes"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// The keys of the trust policy for kits.
const (
	KitAllowedSources        = "kit.allowedSources"
	KitAllowLocalKits        = "kit.allowLocalKits"
	KitRequireSignature      = "kit.requireSignature"
	KitTrustedSigners        = "kit.trustedSigners"
	KitIgnoreTransparencyLog = "kit.ignoreTransparencyLog"
)

// Signer is an entry of kit.trustedSigners: the absolute path of a public key,
// or an identity with its issuer.
type Signer struct {
	Identity string `json:"identity,omitempty"`
	Issuer   string `json:"issuer,omitempty"`
	Key      string `json:"key,omitempty"`
}

// Signers returns a copy of kit.trustedSigners.
func (s *Settings) Signers() []Signer { return slices.Clone(valueOf[[]Signer](s, KitTrustedSigners)) }

func trustDefinitions() []definition {
	const prefix = "DOCKER_SANDBOXES_KIT_"
	signers := kind{"json", `a JSON list of {"key": PATH} and {"identity": NAME, "issuer": URL}`, decodeSigners}
	return []definition{
		{
			key: KitAllowedSources, kind: kindList, fallback: []string{"docker.io/"}, variable: prefix + "ALLOWED_SOURCES", check: checkSources,
			description: "Registries and git servers that kits may come from, as HOST/PATH prefixes, or * for all",
		},
		{
			key: KitAllowLocalKits, kind: kindBool, fallback: true, variable: prefix + "ALLOW_LOCAL",
			description: "Allow kits from folders, ZIPs and repositories on this machine",
		},
		{
			key: KitRequireSignature, kind: kindBool, fallback: false, variable: prefix + "REQUIRE_SIGNATURE",
			description: "Refuse a kit that no trusted signer has signed",
		},
		{
			key: KitTrustedSigners, kind: signers, variable: prefix + "TRUSTED_SIGNERS", check: checkSigners, prepare: prepareSigners,
			fallback:    []Signer{{Identity: "*@docker.com", Issuer: "https://accounts.google.com"}},
			description: "Public keys and identities whose signatures on kits count",
		},
		{
			key: KitIgnoreTransparencyLog, kind: kindBool, fallback: false, variable: prefix + "IGNORE_TLOG",
			description: "Ask of a keyless signature a signed timestamp, not an entry in the transparency log",
		},
	}
}

func checkSources(value any) (any, error) {
	sources, _ := value.([]string)
	for _, source := range sources {
		if source != "*" && (source == "" || strings.ContainsAny(source, "*#?, \t") || strings.ContainsAny(source[:1], "/.~")) {
			return nil, fmt.Errorf(`%.80q is not a prefix such as "registry.example.com/team/", which allows all below it; "*" alone allows every source`, source)
		}
	}
	return value, nil
}

func decodeSigners(raw []byte) (any, bool) {
	var signers []Signer
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.DisallowUnknownFields()
	if !json.Valid(raw) || decoder.Decode(&signers) != nil {
		return nil, false
	}
	return signers, signers != nil
}

func checkSigners(value any) (any, error) {
	signers, _ := value.([]Signer)
	for i, signer := range signers {
		switch {
		case signer.Key == "" && (signer.Identity == "" || signer.Issuer == ""), signer.Key != "" && signer.Identity+signer.Issuer != "":
			return nil, fmt.Errorf(`signer %d must have either a "key", or both an "identity" and an "issuer"`, i+1)
		case signer.Key != "" && !filepath.IsAbs(signer.Key):
			return nil, fmt.Errorf("signer %d: %.200q is not an absolute path", i+1, signer.Key)
		}
	}
	return value, nil
}

func prepareSigners(value any) (_ any, err error) {
	signers, _ := value.([]Signer)
	for i := range signers {
		key := &signers[i].Key
		if *key == "" {
			continue
		}
		if *key, err = absolute(*key); err != nil {
			return nil, err
		}
		if _, err := ReadPublicKey(*key); err != nil {
			return nil, err
		}
	}
	return signers, nil
}

// ReadPublicKey returns the key of a [Signer] as clean PEM.
func ReadPublicKey(path string) ([]byte, error) {
	data, err := readPEM(path)
	if err != nil {
		return nil, err
	}
	block, _ := pem.Decode(data)
	if block == nil || block.Type != "PUBLIC KEY" {
		return nil, fmt.Errorf("%s is not a public key (text that starts with -----BEGIN PUBLIC KEY-----)", path)
	}
	return pem.EncodeToMemory(block), nil
}
