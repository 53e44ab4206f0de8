package e2e

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sbx/sbx/internal/enginetest"
)

// Go's resolver refuses .onion names without asking anyone, so only Squid's
// hosts file knows these, and no query leaves the machine.
const (
	companyAPI  = "api.acme.onion"
	companyDocs = "docs.acme.onion"
)

// company is a network whose only way out is an authenticating Squid that inspects TLS.
type company struct {
	*user
	origin            *site
	address, password string
	accessLog         string
}

func newCompany(t *testing.T) company {
	program, err := exec.LookPath("squid")
	if err != nil {
		if program, err = exec.LookPath("/usr/sbin/squid"); err != nil {
			enginetest.Missing(t, "this test needs Debian's squid-openssl")
		}
	}
	u := newUser(t).with("GODEBUG=netdns=go")
	u.must("daemon", "restart")
	// Squid drops root, so it gets a folder that anyone may use.
	folder, err := os.MkdirTemp(shared, "squid")
	check(t, err)
	check(t, os.Chmod(folder, 0o777))
	file := func(name, content string) string {
		writeFile(t, filepath.Join(folder, name), content)
		return filepath.Join(folder, name)
	}
	certificate := func(n *internet) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: n.ca.Raw}))
	}
	outside := u.internet()
	c := company{user: u, origin: outside.https(hello, companyAPI, companyDocs), password: "p@ss:" + rand.Text() + rand.Text(), accessLog: filepath.Join(folder, "access.log")}
	inspector := u.internet() // from here on, the user trusts only Squid's CA
	u.must("settings", "unset", "network.hosts")
	key, err := x509.MarshalPKCS8PrivateKey(inspector.key)
	check(t, err)

	probe, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	c.address = probe.Addr().String()
	check(t, probe.Close())
	squid := exec.Command(program, "-N", "-n", filepath.Base(folder), "-f", file("squid.conf", fmt.Sprintf(`
http_port %s ssl-bump generate-host-certificates=on tls-cert=%s
sslcrtd_program /usr/lib/squid/security_file_certgen
sslcrtd_children 1 startup=1
acl step1 at_step SslBump1
ssl_bump peek step1
ssl_bump bump all
tls_outgoing_options cafile=%s
auth_param basic program %s
acl staff proxy_auth REQUIRED
http_access allow staff
http_access deny all
hosts_file %s
dns_nameservers 127.0.0.1
cache deny all
access_log stdio:%s
cache_log %s
pid_filename none
netdb_filename none
pinger_enable off
visible_hostname squid.test
shutdown_lifetime 0 seconds
`, c.address, file("ca.pem", certificate(inspector)+string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))),
		file("outside.pem", certificate(outside)),
		file("auth", "#!/bin/sh\nwhile read user password; do case \"$user $password\" in alex\\ p*ss*"+c.password[5:]+") echo OK;; *) echo ERR;; esac; done\n"),
		file("hosts", outside.hosts[companyAPI]+" "+companyAPI+" "+companyDocs+"\n"), c.accessLog, filepath.Join(folder, "cache.log"))))
	squid.Stderr = t.Output()
	check(t, squid.Start())
	t.Cleanup(func() {
		_ = squid.Process.Signal(syscall.SIGTERM)
		_ = squid.Wait()
	})
	eventually(t, "Squid", func() bool {
		conn, err := net.Dial("tcp", c.address)
		return err == nil && conn.Close() == nil
	})
	return c
}

func (c company) proxyURL(password string) string {
	return (&url.URL{Scheme: "http", User: url.UserPassword("alex", password), Host: c.address}).String()
}

func (c company) get(prefix, name string) string {
	if prefix == withoutProxy { // curl refuses to resolve such a name itself
		return c.sh("box", prefix+`python3 -c 'import sys, urllib.request; r = urllib.request.urlopen(sys.argv[1]); print(r.read().decode(), r.status)' `+c.origin.url(name))
	}
	return c.sh("box", prefix+"curl -sS -w ' %{http_code}' "+c.origin.url(name))
}

func TestAuthenticatingInspectingSquid(t *testing.T) {
	c, key := newCompany(t), newKey()
	set := c.run("settings", "set", "proxy", c.proxyURL(c.password))
	c.setSecret("acme", key)
	c.must("policy", "allow", "network", companyDocs)
	c.create("box", "--kit", c.mixin("acme", strings.ReplaceAll(acmeKit, "api.acme.test", companyAPI)), "--yes")
	for _, how := range []string{"", withoutProxy} {
		equal(t, "a tunnelled host", c.get(how, companyDocs), "hello 200")
		contains(t, c.origin.lastHeader("Via"), "squid.test")
		equal(t, "a host with a credential", c.get(how, companyAPI), "hello 200")
		equal(t, "the credential", c.origin.lastHeader("Authorization"), "Bearer "+key)
		equal(t, "the proxy's login at the origin", c.origin.lastHeader("Proxy-Authorization"), "")
	}
	contains(t, c.get("", "denied.acme.onion"), " 403")
	eventually(t, "Squid's log", func() bool { return strings.Contains(readFile(t, c.accessLog), "alex") })
	equal(t, "Squid heard of a denied host", strings.Contains(readFile(t, c.accessLog), "denied."), false)
	c.noTrace(c.sandboxes()[0], c.password[5:], set.stdout+set.stderr+c.must("settings", "ls", "--json"))

	c.must("settings", "set", "no_proxy", ".acme.onion")
	contains(t, c.get("", companyDocs), " 502", "no suitable address")
	c.must("settings", "unset", "no_proxy")
	c.must("settings", "set", "proxy", c.proxyURL("wrong"))
	contains(t, c.get("", companyDocs), " 502", "407")

	// With no setting, the variables of the command count, not the daemon's own.
	c.must("settings", "unset", "proxy")
	contains(t, c.get("", companyDocs), " 502", "no suitable address")
	c.with("https_proxy="+c.proxyURL(c.password)).must("start", "box")
	equal(t, "through the caller's variable", c.get("", companyDocs), "hello 200")
	c.must("settings", "set", "proxy.sandbox", "direct")
	contains(t, c.get("", companyDocs), " 502", "no suitable address")
}

func TestPACNTLMAndKerberosAreRefusedClearly(t *testing.T) {
	u := newUser(t)
	u.refused([]string{"settings", "set", "proxy", "http://wpad.example.test/proxy.pac"}, "PAC", "cntlm")
	u.refused([]string{"settings", "set", "proxy.integratedAuth", "true"}, "NTLM", "Kerberos")
	u.with("HTTPS_PROXY=http://wpad.example.test/proxy.pac").refused([]string{"create", "shell"}, "PAC")

	windows := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Proxy-Authenticate"] = []string{"Negotiate", "NTLM"}
		w.WriteHeader(http.StatusProxyAuthRequired)
	}))
	defer windows.Close()
	u.must("settings", "set", "proxy", windows.URL)
	u.with("GODEBUG=netdns=go").must("daemon", "restart")
	u.must("policy", "allow", "network", companyDocs)
	u.create("box")
	contains(t, u.sh("box", "curl -sS -w ' %{http_code}' https://"+companyDocs), " 502", "NTLM")
}
