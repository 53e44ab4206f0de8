//go:build linux

package setup

import (
	"errors"
	"strings"

	"github.com/sbx/sbx/internal/guest/protocol"
)

const sourcePersistentScript = "if [ -r " + protocol.PersistentScript + " ]; then . " + protocol.PersistentScript + "; fi"

const sudoers = `# Written by sbx at each start.
agent ALL=(ALL:ALL) NOPASSWD: ALL
Defaults env_keep += "HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy NODE_USE_ENV_PROXY"
Defaults env_keep += "SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE GIT_SSL_CAINFO"
Defaults env_keep += "PIP_CERT CARGO_HTTP_CAINFO AWS_CA_BUNDLE DENO_CERT JAVA_TOOL_OPTIONS BROWSER"
Defaults env_keep += "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE HTTPLIB2_CA_CERTS CONDA_SSL_VERIFY NIX_SSL_CERT_FILE HEX_CACERTS_PATH COMPOSER_CAFILE"
Defaults env_keep += "UV_NATIVE_TLS UV_SYSTEM_CERTS GRPC_DEFAULT_SSL_ROOTS_FILE_PATH PROXY_CA_CERT_B64 MCP_GATEWAY_URL"
`

// KeptBySudo names the variables that sudo passes on.
func KeptBySudo() (names []string) {
	for i, quoted := range strings.Split(sudoers, `"`) {
		if i%2 == 1 {
			names = append(names, strings.Fields(quoted)...)
		}
	}
	return names
}

// configureShells has login shells and interactive bash source the persistent script.
func (s *system) configureShells() error {
	if !s.exists(protocol.PersistentScript) {
		if err := s.write(protocol.PersistentScript, "", 0o644); err != nil {
			return err
		}
	}
	if err := s.give(s.resolve(protocol.PersistentScript)); err != nil {
		return err
	}
	// Each family of distributions builds bash with its own file for interactive shells.
	interactive := "/etc/bash.bashrc"
	for _, path := range []string{"/etc/bashrc", "/etc/bash/bashrc"} {
		if !s.exists(interactive) && s.exists(path) {
			interactive = path
		}
	}
	return errors.Join(
		s.appendUnless("/etc/profile", protocol.PersistentScript, sourcePersistentScript, 0o644),
		s.appendUnless(interactive, protocol.PersistentScript, sourcePersistentScript, 0o644),
	)
}

func (s *system) configureSudo() error {
	if program := s.findProgram("sudo"); program == "" || s.isGuestLink(program) {
		return nil
	}
	// The last rule that matches wins, and the files are read in order of name.
	return errors.Join(
		s.write("/etc/sudoers.d/zz-sbx", sudoers, 0o440),
		s.appendUnless("/etc/sudoers", "includedir /etc/sudoers.d", "#includedir /etc/sudoers.d", 0o440),
	)
}
