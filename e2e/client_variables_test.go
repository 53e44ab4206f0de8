package e2e

import (
	"encoding/base64"
	"net/url"
	"strings"
	"testing"
)

func TestClientVariablesNameTheProxyAndAllRootsWhateverAKitSets(t *testing.T) {
	u := newUser(t)
	created := u.run("create", "shell", ".", "--name", "box", "--kit", u.mixin("office", `
environment:
  variables: {HTTP_PROXY: "https://proxy.example.test", https_proxy: "https://proxy.example.test"}
`))
	equal(t, "exit code", created.code, 0)
	contains(t, created.stderr, "HTTP_PROXY", "https_proxy", "sbx settings set proxy URL")

	env := map[string]string{}
	for line := range strings.SplitSeq(u.sh("box", "env"), "\n") {
		name, value, _ := strings.Cut(line, "=")
		env[name] = value
	}
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"} {
		proxy, err := url.Parse(env[name])
		check(t, err)
		equal(t, name, proxy.Scheme+" "+proxy.Hostname(), "http gateway.docker.internal")
	}
	equal(t, "NODE_USE_ENV_PROXY", env["NODE_USE_ENV_PROXY"], "1")

	// Most of these replace a client's roots, and tunnelled hosts need the public ones.
	for _, name := range []string{"PIP_CERT", "REQUESTS_CA_BUNDLE", "CARGO_HTTP_CAINFO", "NODE_EXTRA_CA_CERTS"} {
		equal(t, name, env[name], env["SSL_CERT_FILE"])
	}
	proxyCA, err := base64.StdEncoding.DecodeString(env["PROXY_CA_CERT_B64"])
	check(t, err)
	bundle := u.sh("box", `cat "$SSL_CERT_FILE"`)
	for what, certificate := range map[string]string{
		"the proxy's CA": strings.TrimSpace(string(proxyCA)),
		"a public root":  u.sh("box", "cat /usr/share/ca-certificates/mozilla/ISRG_Root_X1.crt"),
	} {
		equal(t, what+" is in the bundle", certificate != "" && strings.Contains(bundle, certificate), true)
	}
}
