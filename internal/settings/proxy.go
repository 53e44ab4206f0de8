package settings

import (
	"errors"
	"net/url"
	"path"
	"slices"
	"strings"
)

// The keys for an upstream proxy. Each also has forms that end in .sandbox and
// .daemon, which beat it.
const (
	Proxy   = "proxy"
	NoProxy = "no_proxy"
)

// The variables that beat all forms of [Proxy] and [NoProxy].
const (
	ProxyVariable   = "DOCKER_SANDBOXES_PROXY"
	NoProxyVariable = "DOCKER_SANDBOXES_NO_PROXY"
)

// The values of [Proxy] that are not URLs.
const (
	ProxySystem = "system" // follow HTTPS_PROXY and the like
	ProxyDirect = "direct" // ignore them
)

// ProxyKeys lists the settings that hold a proxy's URL.
func ProxyKeys() []string { return []string{Proxy, Proxy + ".sandbox", Proxy + ".daemon"} }

func proxyDefinitions() []definition {
	text := func(key, description, variable string) definition {
		d := definition{key: key, kind: kindString, fallback: "", description: description, variable: variable}
		if slices.Contains(ProxyKeys(), key) {
			d.check = checkProxy
		}
		return d
	}
	return []definition{
		text(Proxy, "Upstream proxy: a URL, direct, or system (the usual variables, as when empty)", ProxyVariable),
		text(Proxy+".sandbox", "Upstream proxy for sandboxes' traffic only", ""),
		text(Proxy+".daemon", "Upstream proxy for sbx's own requests only", ""),
		text(NoProxy, "Hosts reached without the upstream proxy, comma-separated", NoProxyVariable),
		text(NoProxy+".sandbox", "The same, for sandboxes' traffic only", ""),
		text(NoProxy+".daemon", "The same, for sbx's own requests only", ""),
		{
			key: Proxy + ".integratedAuth", kind: kindBool, fallback: false, description: "NTLM and Kerberos are not supported, so this must be false",
			check: func(value any) (any, error) {
				if value == true {
					return nil, errors.New("sbx cannot use NTLM or Kerberos; " + relayAdvice)
				}
				return value, nil
			},
		},
	}
}

const relayAdvice = "run a local relay that can, such as px or cntlm, and set proxy to its URL"

// checkProxy leaves out any password, which settings never hold or show.
func checkProxy(value any) (any, error) {
	text := strings.TrimSpace(value.(string))
	if text == "" || text == ProxySystem || text == ProxyDirect {
		return text, nil
	}
	address, err := ParseProxyURL(text)
	if err != nil {
		return nil, err
	}
	if address.User != nil {
		address.User = url.User(address.User.Username())
	}
	return address.String(), nil
}

// ParseProxyURL reads a proxy's URL, or a bare HOST:PORT. No error repeats it.
func ParseProxyURL(text string) (*url.URL, error) {
	if text = strings.TrimSpace(text); !strings.Contains(text, "://") {
		text = "http://" + text
	}
	address, err := url.Parse(text)
	switch {
	case err != nil:
		return nil, errors.New("it is not a proxy's URL; write http://[USER:PASSWORD@]HOST:PORT, with %-escapes for symbols in the password")
	case strings.HasPrefix(address.Scheme, "pac") || address.Scheme == "file" || slices.Contains([]string{".pac", ".dat"}, strings.ToLower(path.Ext(address.Path))):
		return nil, errors.New("sbx cannot run PAC files; set the proxy that the file names, or " + relayAdvice)
	case !slices.Contains([]string{"http", "https", "socks5", "socks5h"}, address.Scheme) || address.Hostname() == "" || strings.Trim(address.Path, "/") != "" || address.RawQuery+address.Fragment != "":
		return nil, errors.New("it is not a proxy's URL; write http://[USER:PASSWORD@]HOST:PORT, with %-escapes for symbols in the password")
	}
	address.Path = ""
	return address, nil
}
