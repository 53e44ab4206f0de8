package e2e

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/sbx/sbx/internal/enginetest"
)

// serverProgram finds a program that Debian keeps off the PATH.
func serverProgram(t *testing.T, pattern string) string {
	found, _ := filepath.Glob(pattern)
	if len(found) == 0 {
		enginetest.Missing(t, "this test needs %s, which scripts/with-test-setup.sh installs", pattern)
	}
	return found[len(found)-1]
}

// ssh serves names with OpenSSH, on port 22 where the tests may use it, and
// leaves a client's configuration in the workspace.
func (w workshop) ssh(names ...string) (port string) {
	t, folder := w.t, w.t.TempDir()
	sshd := serverProgram(t, "/usr/sbin/sshd")
	listener, err := net.Listen("tcp", anyLoopback(22))
	if err != nil {
		listener, err = net.Listen("tcp", "127.0.0.1:0")
	}
	check(t, err)
	address, port, _ := net.SplitHostPort(listener.Addr().String())
	w.net.point(address, names...)

	hostKey, userKey := filepath.Join(folder, "host"), filepath.Join(w.work, "key")
	for _, key := range []string{hostKey, userKey} {
		onHost(t, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
	}
	writeFile(t, filepath.Join(w.work, "known_hosts"), "server "+readFile(t, hostKey+".pub"))
	writeFile(t, filepath.Join(w.work, "ssh_config"), fmt.Sprintf(
		"User %s\nPort %s\nIdentityFile %q\nUserKnownHostsFile %q\nHostKeyAlias server\nBatchMode yes\n",
		onHost(t, "id", "-un"), port, userKey, filepath.Join(w.work, "known_hosts")))
	config := filepath.Join(folder, "sshd_config")
	writeFile(t, config, fmt.Sprintf("HostKey %q\nAuthorizedKeysFile %q\nStrictModes no\nAuthenticationMethods publickey\n", hostKey, userKey+".pub"))

	var sessions sync.WaitGroup
	sessions.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			socket, _ := conn.(*net.TCPConn).File()
			session := exec.CommandContext(t.Context(), sshd, "-i", "-f", config)
			session.Stdin, session.Stdout = socket, socket
			if session.Start() == nil {
				sessions.Go(func() { _ = session.Wait() })
			}
			socket.Close()
			conn.Close()
		}
	})
	t.Cleanup(func() {
		listener.Close()
		sessions.Wait()
	})
	return port
}

func sshWorks(t *testing.T, w workshop) {
	port := w.ssh(tunnelledHost, interceptedHost)
	repository := filepath.Join(t.TempDir(), "repo")
	newRepository(t, repository, 1)

	configured := route{"ssh", `export GIT_SSH_COMMAND='ssh -F "$WORKSPACE_DIR/ssh_config"'` + "\n"}
	// A code host has both a token for HTTPS and an SSH port.
	for _, host := range []string{tunnelledHost, interceptedHost} {
		w.expect(t, "SSH-2.0", byCapture, `bash -c 'head -c 7 <"/dev/tcp/$0/$1"' "$1" "$2"`, host, port)
		w.expect(t, "HELLO", byCapture, `echo hello | ssh -F "$WORKSPACE_DIR/ssh_config" "$1" tr a-z A-Z`, host)
		w.expectPush(configured, host+":"+repository, repository)
	}
}

// postgres serves a name with PostgreSQL, which offers TLS and trusts the user sbx.
func (w workshop) postgres(name string) (port string) {
	t := w.t
	programs := filepath.Dir(serverProgram(t, "/usr/lib/postgresql/*/bin/initdb"))
	folder, err := os.MkdirTemp(shared, "postgres")
	check(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(w.net.key)
	check(t, err)
	leaf := w.net.sign(&x509.Certificate{Subject: pkix.Name{CommonName: name}, DNSNames: []string{name}})
	identity := filepath.Join(folder, "identity.pem")
	check(t, os.WriteFile(identity, append(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: leaf}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600))

	var owner *syscall.Credential
	if os.Getuid() == 0 { // PostgreSQL refuses to run as root
		const nobody = 65534
		owner = &syscall.Credential{Uid: nobody, Gid: nobody}
		check(t, os.Chown(folder, nobody, nobody))
		check(t, os.Chown(identity, nobody, nobody))
	}
	run := func(program string, args ...string) {
		command := exec.Command(filepath.Join(programs, program), append([]string{"-D", "data"}, args...)...)
		command.Dir, command.SysProcAttr = folder, &syscall.SysProcAttr{Credential: owner}
		if output, err := command.CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", command, err, output)
		}
	}
	port = closedPort(t, "127.0.0.1")
	run("initdb", "--no-sync", "--no-locale", "--auth=trust", "--username=sbx")
	run("pg_ctl", "start", "-l", "log", "-o", fmt.Sprintf("-h 127.0.0.1 -p %s -k '' -l -c ssl_cert_file=%[2]s -c ssl_key_file=%[2]s", port, identity))
	t.Cleanup(func() { run("pg_ctl", "stop", "-m", "immediate") })
	w.net.point("127.0.0.1", name)
	return port
}

func psqlReachesItsAllowedPortAlone(t *testing.T, w workshop) {
	port, other := w.postgres("db.test"), w.net.loopback(hello)
	w.must("policy", "allow", "network", "db.test:"+port+",localhost:"+port)

	const psql = `psql -At "host=db.test user=sbx dbname=postgres port=$1 $2" -c 'select ssl from pg_stat_ssl where pid = pg_backend_pid()'`
	w.expect(t, "t", byCapture, psql, port, "sslmode=verify-full sslrootcert=system")
	w.expect(t, "f", byCapture, psql, port, "sslmode=disable")
	w.expect(t, "t", byCapture, psql, port, "host=host.docker.internal")

	const connectionFailed = 2
	for _, options := range []string{"sslmode=prefer", "sslmode=disable"} {
		if denied := w.try(byCapture, psql, other.port, options); denied.code != connectionFailed {
			t.Errorf("a denied port: %s", denied)
		}
	}
	// The guest accepts before the proxy decides, so a port check is misled.
	w.expect(t, "open", byCapture, `bash -c ': <"/dev/tcp/db.test/$0"' "$1" && echo open`, other.port)
	equal(t, "connections to the denied port", other.connections.Load(), 0)
	contains(t, w.must("policy", "log", "box"), "db.test:"+other.port)
}

func datagramsStayInside(t *testing.T, w workshop) {
	server, err := net.ListenPacket("udp", anyLoopback(53))
	if err != nil {
		server, err = net.ListenPacket("udp", "127.0.0.1:0")
	}
	check(t, err)
	defer server.Close()
	address := server.LocalAddr().(*net.UDPAddr)
	w.net.point(address.IP.String(), tunnelledHost)

	const name = "smuggled.data.test"
	for _, via := range []string{"+notcp", "+tcp", "@" + tunnelledHost} {
		answer := w.try(byCapture, `dig +short $1 $2`, via, name)
		if invented, err := netip.ParseAddr(strings.TrimSpace(answer.stdout)); err != nil || !netip.MustParsePrefix("198.18.0.0/15").Contains(invented) {
			t.Errorf("not the guest's own answer: %s", answer)
		}
		w.expect(t, "", byCapture, `for type in AAAA TXT MX NS SRV CNAME HTTPS NULL; do dig +short $1 -t $type $2; done`, via, name)
	}
	contains(t, w.try(byCapture, `bash -c 'echo data >"/dev/udp/$0/123"' "$1"`, tunnelledHost).stderr, "Operation not permitted")
	contains(t, w.try(byCapture, `sudo ping -c 1 -W 1 "$1"`, tunnelledHost).String(), "100% packet loss")

	// Datagrams on loopback keep their order, so the first shows whether any came before.
	_, err = server.WriteTo([]byte("first"), address)
	check(t, err)
	received := make([]byte, 512)
	n, _, err := server.ReadFrom(received)
	check(t, err)
	equal(t, "the first datagram at the name server", string(received[:n]), "first")
	if log := w.must("policy", "log", "box", "--json"); strings.Contains(log, name) {
		t.Errorf("a query reached the daemon: %s", log)
	}
}
