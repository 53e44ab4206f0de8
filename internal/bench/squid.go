package main

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const squidConfig = `
http_port ADDRESS ssl-bump generate-host-certificates=on tls-cert=FOLDER/signer.pem
sslcrtd_program /usr/lib/squid/security_file_certgen
sslcrtd_children 1 startup=1
ssl_bump bump all
tls_outgoing_options cafile=FOLDER/origin.pem
request_header_add Authorization "Bearer KEY" all
acl origin dstdomain -n ORIGIN
http_access allow origin
http_access deny all
hosts_file FOLDER/hosts
dns_nameservers 127.0.0.1
cache deny all
read_ahead_gap 1 MB
access_log stdio:FOLDER/access.log
cache_log FOLDER/cache.log
pid_filename none
netdb_filename none
pinger_enable off
visible_hostname squid.test
shutdown_lifetime 0 seconds
`

// squid intercepts TLS to the origin, adds its key and logs each request.
type squid struct {
	address, folder string
	process         *exec.Cmd
}

func startSquid(b *bench, o *origin) (_ *squid, err error) {
	program, err := exec.LookPath("squid")
	if err != nil {
		if program, err = exec.LookPath("/usr/sbin/squid"); err != nil {
			return nil, errors.New("these rows need Squid; install Debian's squid-openssl")
		}
	}
	ca, err := newAuthority("bench Squid")
	if err != nil {
		return nil, err
	}
	probe, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &squid{address: probe.Addr().String()}
	_ = probe.Close()
	if s.folder, err = os.MkdirTemp("", "sbxbench"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			s.stop()
		}
	}()
	// Squid drops root, so it gets a folder that anyone may use.
	err = errors.Join(os.Chmod(s.folder, 0o777|os.ModeSticky), writeFiles(s.folder, map[string]string{
		"squid.conf": strings.NewReplacer("ADDRESS", s.address, "FOLDER", s.folder, "KEY", o.key, "ORIGIN", originName).Replace(squidConfig),
		"signer.pem": ca.certificatePEM + ca.keyPEM, "ca.pem": ca.certificatePEM, "origin.pem": o.caPEM,
		"hosts": "127.0.0.1 " + originName + "\n",
	}))
	if err != nil {
		return nil, err
	}
	s.process = b.command(program, "-N", "-n", filepath.Base(s.folder), "-f", filepath.Join(s.folder, "squid.conf"))
	s.process.Dir, s.process.Stderr = s.folder, os.Stderr
	if err := s.process.Start(); err != nil {
		return nil, err
	}
	return s, eventually(func() error {
		conn, err := net.Dial("tcp", s.address)
		if err != nil {
			return fmt.Errorf("start Squid: %w", err)
		}
		return conn.Close()
	})
}

func (s *squid) stop() {
	if s.process != nil && s.process.Process != nil {
		_ = s.process.Process.Signal(syscall.SIGTERM)
		_ = s.process.Wait()
	}
	_ = os.RemoveAll(s.folder)
}

// environment makes a client use and trust this Squid.
func (s *squid) environment() []string {
	return []string{"HTTPS_PROXY=http://" + s.address, "SSL_CERT_FILE=" + filepath.Join(s.folder, "ca.pem")}
}

func (s *squid) logged() (int64, error) {
	log, err := os.ReadFile(filepath.Join(s.folder, "access.log"))
	return int64(bytes.Count(log, []byte("\n"))), err
}

func eventually(check func() error) error {
	for deadline := time.Now().Add(15 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		if err := check(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

func writeFiles(folder string, files map[string]string) error {
	err := os.MkdirAll(folder, 0o755)
	for name, content := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(folder, name), []byte(content), 0o644))
	}
	return err
}
