package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"time"
)

const (
	originName = "api.bench.test"
	// echoMark surrounds the key in the reply that tests scrubbing.
	echoMark = "echoed"
)

// origin is an HTTPS server on loopback that answers only those who have its key.
type origin struct {
	*httptest.Server
	key, caPEM string
	block      []byte
	authorized atomic.Int64
}

func startOrigin() (*origin, error) {
	ca, err := newAuthority("bench origin")
	if err != nil {
		return nil, err
	}
	leaf, err := ca.sign(&x509.Certificate{Subject: pkix.Name{CommonName: originName}, DNSNames: []string{originName}})
	if err != nil {
		return nil, err
	}
	o := &origin{key: "sk-" + rand.Text() + rand.Text(), caPEM: ca.certificatePEM, block: randomBlock()}
	o.Server = httptest.NewUnstartedServer(o)
	o.Config.ErrorLog = log.New(io.Discard, "", 0)
	o.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{leaf}, PrivateKey: ca.key}}}
	o.StartTLS()
	return o, nil
}

func (o *origin) url(path any) string {
	return fmt.Sprintf("https://%s:%d/%v", originName, o.Listener.Addr().(*net.TCPAddr).Port, path)
}

// ServeHTTP answers /N with N random bytes, and any other path with the key.
func (o *origin) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Authorization") != "Bearer "+o.key {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	o.authorized.Add(1)
	w.Header().Set("Content-Type", "application/octet-stream")
	size, err := strconv.Atoi(r.URL.Path[1:])
	if err != nil {
		_, _ = fmt.Fprintln(w, echoMark, o.key, echoMark)
		return
	}
	w.Header().Set("Content-Length", strconv.Itoa(size))
	_ = writeRepeated(w, o.block, size) // the client counts
}

// authority is a P-256 CA.
type authority struct {
	certificate            *x509.Certificate
	key                    *ecdsa.PrivateKey
	certificatePEM, keyPEM string
}

func newAuthority(name string) (*authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	a := &authority{key: key, certificate: &x509.Certificate{Subject: pkix.Name{CommonName: name}, IsCA: true, KeyUsage: x509.KeyUsageCertSign}}
	certificate, err := a.sign(a.certificate)
	if err != nil {
		return nil, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	a.certificatePEM = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}))
	a.keyPEM = string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}))
	return a, err
}

func (a *authority) sign(template *x509.Certificate) ([]byte, error) {
	template.BasicConstraintsValid = true
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	return x509.CreateCertificate(rand.Reader, template, a.certificate, &a.key.PublicKey, a.key)
}
