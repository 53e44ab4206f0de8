package hop

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"

	netproxy "golang.org/x/net/proxy"

	"github.com/sbx/sbx/policy"
)

const maxAnswerBytes = 64 << 10

// Unreachable explains that no connection to the proxy could be made.
func (p Proxy) Unreachable(cause error) error {
	return fmt.Errorf("the upstream proxy %s cannot be reached: %w; check its address in sbx's settings or the host's proxy variables", p, cause)
}

// Secure starts TLS on a new connection to the proxy, if its scheme asks for it.
func (p Proxy) Secure(ctx context.Context, conn net.Conn, roots *x509.CertPool) (net.Conn, error) {
	if p.scheme != "https" {
		return conn, nil
	}
	secured := tls.Client(conn, &tls.Config{MinVersion: tls.VersionTLS12, ServerName: p.Address.Host, RootCAs: roots})
	if err := secured.HandshakeContext(ctx); err != nil {
		return nil, fmt.Errorf("TLS with the upstream proxy %s failed: %w; add its CA to the setting network.extraCAs, or write http:// if it has no TLS", p, err)
	}
	return secured, nil
}

// Connect turns a connection to the proxy into a tunnel to t. It reads
// nothing past the proxy's answer. The caller closes conn after an error.
func (p Proxy) Connect(ctx context.Context, conn net.Conn, t policy.Target) error {
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if p.scheme == socks {
		return p.connectSOCKS(conn, t)
	}
	head := fmt.Sprintf("CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n", t)
	if token := p.Token(); token != "" {
		head += "Proxy-Authorization: Basic " + token + "\r\n"
	}
	if _, err := io.WriteString(conn, head+"\r\n"); err != nil {
		return p.Unreachable(err)
	}
	answer, err := readHead(conn)
	if err != nil {
		if ctx.Err() != nil {
			err = ctx.Err()
		}
		return p.Unreachable(fmt.Errorf("no answer to CONNECT: %w", err))
	}
	res, err := http.ReadResponse(bufio.NewReader(bytes.NewReader(answer)), &http.Request{Method: http.MethodConnect})
	if err != nil {
		return p.Unreachable(errors.New("its answer is not HTTP")) // err would quote the answer
	}
	defer res.Body.Close()
	if res.StatusCode/100 != 2 {
		return p.refusal(res)
	}
	return nil
}

// readHead reads byte by byte, as a host's greeting may be right behind.
func readHead(r io.Reader) ([]byte, error) {
	var head []byte
	for next := make([]byte, 1); len(head) < maxAnswerBytes; {
		if _, err := io.ReadFull(r, next); err != nil {
			return nil, err
		}
		if head = append(head, next[0]); bytes.HasSuffix(head, []byte("\n\r\n")) || bytes.HasSuffix(head, []byte("\n\n")) {
			return head, nil
		}
	}
	return nil, errors.New("its header is too long")
}

type openConn struct{ conn net.Conn }

func (c openConn) Dial(string, string) (net.Conn, error) { return c.conn, nil }

func (p Proxy) connectSOCKS(conn net.Conn, t policy.Target) error {
	dialer, err := netproxy.FromURL(p.URL(), openConn{conn})
	if err == nil {
		_, err = dialer.Dial("tcp", t.String())
	}
	if err != nil {
		return fmt.Errorf("the upstream proxy %s made no connection: %w; check its user name and password, or add the host to no_proxy", p, err)
	}
	return nil
}

// Check returns an error if res, the answer to a plain request, is the proxy's
// own and not the host's. Only a 407 or a proxy that marks its errors tells.
func (p Proxy) Check(res *http.Response) error {
	res.Header.Del("Proxy-Authentication-Info")
	marked := res.Header.Get("X-Squid-Error") != "" || strings.Contains(res.Header.Get("Proxy-Status"), "error=")
	if res.StatusCode == http.StatusProxyAuthRequired || res.StatusCode >= http.StatusBadRequest && marked {
		return p.refusal(res)
	}
	return nil
}

// refusal quotes nothing from res, as error pages tend to echo the request.
func (p Proxy) refusal(res *http.Response) error {
	var schemes []string
	for challenge := range strings.SplitSeq(strings.Join(res.Header.Values("Proxy-Authenticate"), ","), ",") {
		scheme, _, _ := strings.Cut(strings.TrimSpace(challenge), " ")
		schemes = append(schemes, strings.ToLower(scheme))
	}
	var offered []string
	for _, name := range []string{"NTLM", "Negotiate", "Kerberos", "Digest"} {
		if slices.Contains(schemes, strings.ToLower(name)) {
			offered = append(offered, strings.Replace(name, "Negotiate", "Negotiate (Kerberos)", 1))
		}
	}
	var advice string
	switch {
	case res.StatusCode == http.StatusForbidden:
		advice = "it does not allow this host or port; ask its administrator, or add the host to no_proxy"
	case res.StatusCode != http.StatusProxyAuthRequired:
		advice = "it did not reach the host; check the name, or add the host to no_proxy"
	case len(offered) > 0 && !slices.Contains(schemes, "basic"):
		advice = "it offers only " + strings.Join(offered, " and ") + " authentication, and sbx speaks only Basic; " +
			"run a relay such as px or cntlm on the host and make that the upstream proxy"
	case p.Token() == "":
		advice = "it needs a user name and password; put them in its URL, as in http://USER:PASSWORD@HOST:PORT"
	default:
		advice = "it rejected the user name or password; correct them in its URL, with special characters percent-encoded"
	}
	return fmt.Errorf("the upstream proxy %s answered %d %s: %s", p, res.StatusCode, http.StatusText(res.StatusCode), advice)
}
