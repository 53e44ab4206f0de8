package docker

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/textfile"
)

const (
	defaultSocket = "/var/run/docker.sock"
	// developmentSocket belongs to the engine that scripts/engine.sh starts.
	developmentSocket = "/run/sbx-dev/docker.sock"
)

// Endpoint says how to reach an engine. It holds paths and no key material,
// so it can be stored and sent. Endpoints are comparable.
type Endpoint struct {
	// Host is unix:///PATH or tcp://HOST:PORT.
	Host string `json:"host"`
	// TLS wraps a TCP connection in TLS. The other fields apply only with it.
	TLS bool `json:"tls,omitempty"`
	// TLSCA is the PEM file that signed the engine's certificate. Empty means
	// the system's authorities.
	TLSCA string `json:"tls_ca,omitempty"`
	// TLSCert and TLSKey are the client's PEM files, if it has any.
	TLSCert string `json:"tls_cert,omitempty"`
	TLSKey  string `json:"tls_key,omitempty"`
	// TLSSkipVerify accepts any certificate from the engine.
	TLSSkipVerify bool `json:"tls_skip_verify,omitempty"`
}

// Resolve picks the engine that the docker command would use: DOCKER_HOST,
// DOCKER_CONTEXT, the current context, then the default socket. Where that
// socket is absent it takes the first well-known one that exists. It reads
// files and dials nothing.
func Resolve(getenv func(string) string) (Endpoint, error) {
	return resolve(getenv, knownSockets(getenv))
}

func resolve(getenv func(string) string, sockets []string) (Endpoint, error) {
	configFolder := getenv("DOCKER_CONFIG")
	if home := getenv("HOME"); configFolder == "" && home != "" {
		configFolder = filepath.Join(home, ".docker")
	}
	if host := strings.TrimSpace(getenv("DOCKER_HOST")); host != "" {
		endpoint := Endpoint{Host: host, TLS: getenv("DOCKER_TLS_VERIFY") != "" || getenv("DOCKER_TLS") != ""}
		endpoint.TLSSkipVerify = endpoint.TLS && getenv("DOCKER_TLS_VERIFY") == ""
		return endpoint.complete("DOCKER_HOST", cmp.Or(getenv("DOCKER_CERT_PATH"), configFolder))
	}
	name := getenv("DOCKER_CONTEXT")
	if name == "" && configFolder != "" {
		var config struct{ CurrentContext string }
		err := readJSON(filepath.Join(configFolder, "config.json"), &config)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return Endpoint{}, hint.With(err, "repair that file, or name the engine in DOCKER_HOST")
		}
		name = config.CurrentContext
	}
	if name != "" && name != "default" {
		return readContext(configFolder, name)
	}
	for _, path := range sockets {
		if info, err := os.Stat(path); err == nil && info.Mode()&fs.ModeSocket != 0 {
			return Endpoint{Host: "unix://" + path}, nil
		}
	}
	return Endpoint{Host: "unix://" + defaultSocket}, nil
}

func knownSockets(getenv func(string) string) []string {
	runtimeFolder := cmp.Or(getenv("XDG_RUNTIME_DIR"), fmt.Sprintf("/run/user/%d", os.Getuid()))
	sockets := []string{defaultSocket, filepath.Join(runtimeFolder, "docker.sock")}
	if home := getenv("HOME"); home != "" {
		for _, folder := range []string{".docker/run", ".docker/desktop", ".colima/default", ".config/colima/default", ".orbstack/run", ".rd"} {
			sockets = append(sockets, filepath.Join(home, folder, "docker.sock"))
		}
	}
	return append(sockets, developmentSocket)
}

// readContext reads the docker command's context store, whose folders are
// named by the SHA-256 of the context's name.
func readContext(configFolder, name string) (Endpoint, error) {
	const next = "choose one from `docker context ls`, or name the engine in DOCKER_HOST"
	folder := fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	var meta struct {
		Endpoints struct {
			Docker struct {
				Host          string
				SkipTLSVerify bool
			}
		}
	}
	err := readJSON(filepath.Join(configFolder, "contexts", "meta", folder, "meta.json"), &meta)
	if errors.Is(err, fs.ErrNotExist) {
		return Endpoint{}, hint.With(fmt.Errorf("there is no Docker context named %q in %s", name, configFolder), next)
	} else if err != nil {
		return Endpoint{}, hint.With(fmt.Errorf("the Docker context %q is unreadable: %w", name, err), next)
	}
	stored := meta.Endpoints.Docker
	certificates := filepath.Join(configFolder, "contexts", "tls", folder, "docker")
	endpoint := Endpoint{Host: stored.Host, TLS: stored.SkipTLSVerify || existing(certificates) != "", TLSSkipVerify: stored.SkipTLSVerify}
	return endpoint.complete(fmt.Sprintf("the Docker context %q", name), certificates)
}

// complete spells out the host in full, and finds the TLS files in a folder.
func (e Endpoint) complete(origin, certificates string) (Endpoint, error) {
	network, address, err := parseHost(e.Host, e.TLS)
	if err != nil {
		return Endpoint{}, fmt.Errorf("%s: %w", origin, err)
	}
	e.Host = network + "://" + address
	if network != "tcp" || !e.TLS {
		return Endpoint{Host: e.Host}, nil
	}
	if certificates != "" {
		e.TLSCA = existing(filepath.Join(certificates, "ca.pem"))
		e.TLSCert = existing(filepath.Join(certificates, "cert.pem"))
		e.TLSKey = existing(filepath.Join(certificates, "key.pem"))
	}
	return e, nil
}

// parseHost splits a DOCKER_HOST into what [net.Dial] takes. Its errors never
// repeat the value, which could hold a password.
func parseHost(host string, withTLS bool) (network, address string, err error) {
	const next = "use unix:///PATH or tcp://HOST:PORT"
	scheme, rest, found := strings.Cut(host, "://")
	if !found {
		scheme, rest = "tcp", host
	}
	switch scheme {
	case "unix":
		address, err = filepath.Abs(cmp.Or(rest, defaultSocket))
		return "unix", address, err
	case "tcp":
		parsed, err := url.Parse("tcp://" + rest)
		if err != nil || host == "" || parsed.User != nil || strings.Trim(parsed.Path, "/") != "" || !isHost(parsed.Hostname()) {
			return "", "", hint.With(errors.New("the engine's address is malformed"), next)
		}
		port := "2375"
		if withTLS {
			port = "2376"
		}
		return "tcp", net.JoinHostPort(cmp.Or(parsed.Hostname(), "localhost"), cmp.Or(parsed.Port(), port)), nil
	case "ssh":
		return "", "", hint.With(errors.New("an engine cannot be reached over ssh://"),
			"run sbx on the engine's machine, or forward its socket with `ssh -NL 127.0.0.1:2375:/var/run/docker.sock HOST` and set DOCKER_HOST=tcp://127.0.0.1:2375")
	}
	return "", "", hint.With(fmt.Errorf("an engine cannot be reached over %.20q", scheme), next)
}

func isHost(name string) bool {
	return net.ParseIP(name) != nil || !strings.ContainsAny(name, ":%[]")
}

// existing returns path made absolute, or "" if nothing is there.
func existing(path string) string {
	absolute, err := filepath.Abs(path)
	if _, statErr := os.Stat(path); err != nil || errors.Is(statErr, fs.ErrNotExist) {
		return ""
	}
	return absolute
}

func readJSON(path string, into any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if data, err = textfile.Decode(data); err == nil && strings.TrimSpace(string(data)) != "" {
		err = json.Unmarshal(data, into)
	}
	if err != nil {
		return fmt.Errorf("read %s: %w", path, err)
	}
	return nil
}
