package kittest

import (
	"crypto/ed25519"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"sync"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// SSHServer is a [GitServer] behind OpenSSH's sshd.
type SSHServer struct {
	GitServer
	// Home is the HOME in Env. Its .ssh/known_hosts has the server's key.
	Home string
	// KeyFile is the private key that the agent in Env holds.
	KeyFile    string
	User, Port string
}

// ServeSSH serves the repository to the current user, and starts an ssh-agent with the key.
func (r Repository) ServeSSH() SSHServer {
	t := r.t
	t.Helper()
	sshd, dir := Program(t, "sshd"), socketDir(t)
	account, err := user.Current()
	check(t, err)
	hostKey, userKey := newKey(t, dir+"/host"), newKey(t, dir+"/key")
	writeFile(t, dir+"/authorized", string(ssh.MarshalAuthorizedKey(userKey)), 0o600)
	writeFile(t, dir+"/sshd_config", fmt.Sprintf(`HostKey %[1]s/host
AuthorizedKeysFile %[1]s/authorized
StrictModes no
UsePAM no
PasswordAuthentication no
KbdInteractiveAuthentication no
PermitUserRC no
DisableForwarding yes
SetEnv HOME=%[1]s
`, dir), 0o600)

	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(t, err)
	var running sync.WaitGroup
	t.Cleanup(func() {
		_ = listener.Close()
		running.Wait()
	})
	running.Go(func() {
		for {
			connection, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			running.Go(func() {
				serveSSH(connection, exec.CommandContext(t.Context(), sshd, "-i", "-q", "-f", dir+"/sshd_config"))
			})
		}
	})

	socket := dir + "/agent"
	start(t, socket, exec.Command(Program(t, "ssh-agent"), "-D", "-a", socket))
	add := exec.Command(Program(t, "ssh-add"), dir+"/key")
	add.Env = []string{"SSH_AUTH_SOCK=" + socket}
	check(t, add.Run())

	address, home := listener.Addr().String(), dir+"/home"
	_, port, _ := net.SplitHostPort(address)
	writeFile(t, home+"/.ssh/known_hosts", knownhosts.Line([]string{address}, hostKey)+"\n", 0o600)
	// Keep the account's own settings and keys out of the test.
	writeFile(t, home+"/.ssh/config", "IdentityFile "+os.DevNull+"/none\n", 0o600)
	return SSHServer{Home: home, KeyFile: dir + "/key", User: account.Username, Port: port, GitServer: GitServer{
		Reference: "git+ssh://" + account.Username + "@" + address + r.Dir,
		Env:       []string{"HOME=" + home, "SSH_AUTH_SOCK=" + socket, "GIT_SSH_COMMAND="},
	}}
}

// serveSSH hands a connection to sshd, as inetd would.
func serveSSH(connection *net.TCPConn, sshd *exec.Cmd) {
	file, err := connection.File()
	_ = connection.Close()
	if err != nil {
		return
	}
	sshd.Stdin, sshd.Stdout = file, file
	err = sshd.Start()
	_ = file.Close()
	if err == nil {
		_ = sshd.Wait() // The client sees and reports a failure.
	}
}

func newKey(t testing.TB, path string) ssh.PublicKey {
	public, private, err := ed25519.GenerateKey(nil)
	check(t, err)
	block, err := ssh.MarshalPrivateKey(private, "")
	check(t, err)
	writeFile(t, path, string(pem.EncodeToMemory(block)), 0o600)
	key, err := ssh.NewPublicKey(public)
	check(t, err)
	return key
}
