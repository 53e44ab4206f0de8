package e2e

import (
	"bufio"
	"crypto/ed25519"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/sbx/sbx/internal/unixsock"
)

// editorsTool is the user with an OpenSSH program in place of sbx, started as
// an editor starts it: with none of sbx's variables.
func editorsTool(u *user, program string, env ...string) *user {
	tool := *u
	tool.binary = filepath.Join(u.root, "bin", program)
	writeFile(u.t, tool.binary, "#!/bin/sh\nunset SBX_HOME\nexec "+program+` -F "$HOME/.ssh/config" "$@"`+"\n")
	return tool.with(env...)
}

// editorsAgent serves an SSH agent with one key.
func editorsAgent(u *user) (socket string, keys agent.Agent) {
	_, key, err := ed25519.GenerateKey(nil)
	check(u.t, err)
	socket, keys = filepath.Join(u.root, "agent.sock"), agent.NewKeyring()
	check(u.t, keys.Add(agent.AddedKey{PrivateKey: key, Comment: "the-users-key"}))
	listener, err := unixsock.Listen(socket)
	check(u.t, err)
	u.t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				_ = agent.ServeAgent(keys, conn)
				_ = conn.Close()
			}()
		}
	}()
	return socket, keys
}

// editorsForward runs ssh -L to a place in the sandbox, and returns a way to connect.
func editorsForward(client *user, name, place string) func() net.Conn {
	socket := filepath.Join(client.root, name)
	forward := client.command("-N", "-L", socket+":"+place, "box.sbx")
	check(client.t, forward.Start())
	client.t.Cleanup(func() {
		_ = forward.Process.Kill()
		_ = forward.Wait()
	})
	return func() (conn net.Conn) {
		eventually(client.t, "the forward", func() bool {
			conn, _ = net.Dial("unix", socket)
			return conn != nil
		})
		client.t.Cleanup(func() { _ = conn.Close() })
		return conn
	}
}

func TestEditorsOverOpenSSH(t *testing.T) {
	u := newUser(t)
	agentSocket, keys := editorsAgent(u)
	u = u.with("SSH_AUTH_SOCK=" + agentSocket)
	const generous = "IdentityFile none\nForwardAgent yes\nSendEnv *\nUser me\n"
	writeFile(t, filepath.Join(u.home, ".ssh/config"), generous)
	contains(t, u.must("setup", "ssh"), "updated", "ssh SANDBOX.sbx")
	contains(t, u.must("ssh", "setup"), "up to date")
	contains(t, readFile(t, filepath.Join(u.home, ".ssh/config")), generous)
	u.create("box", "-e", "GREETING=hello")
	u.must("stop", "box")
	client := editorsTool(u, "ssh", "MY_TOKEN=secret")

	// Commands start the sandbox, and have its user, variables, streams and codes.
	done := client.pipe("input", "box.sbx", `echo "$USER $GREETING $SANDBOX_NAME $PWD $(cat)"; echo problem >&2; exit 7`)
	equal(t, "a command", [3]any{done.stdout, done.stderr, done.code}, [3]any{"agent hello box /home/agent input\n", "problem\n", 7})
	contains(t, client.run("nothing.sbx", "true").stderr, "sandbox 'nothing' not found")

	reader, writer, err := os.Pipe()
	check(t, err)
	check(t, reader.Close())
	endless := client.command("box.sbx", "yes")
	endless.Stdout = writer
	_ = endless.Run()
	check(t, writer.Close())
	equal(t, "the code of a command that nobody reads", endless.ProcessState.ExitCode(), 141)

	window := client.terminal(31, 101, "box.sbx")
	window.send("echo $(stty size) \"$PWD\"\r")
	window.expect("31 101 " + u.work)
	window.resize(40, 90)
	window.send("until [ \"$(stty size)\" = '40 90' ]; do sleep 0.05; done; exit 3\r")
	equal(t, "a shell's code", window.wait(), 3)

	// Whatever the client offers, the sandbox gets none of it.
	done = client.run("-A", "-R", "18080:127.0.0.1:1", "box.sbx", `echo "[$SSH_AUTH_SOCK$MY_TOKEN]"; test ! -e /run/ssh-agent.sock`)
	equal(t, "what was offered", [2]any{done.stdout, done.code}, [2]any{"[]\n", 0})
	contains(t, done.stderr, "remote port forwarding failed")

	content := make([]byte, 3<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	check(t, os.WriteFile(filepath.Join(u.work, "é sent"), content, 0o644))
	editorsTool(u, "scp").must("é sent", "box.sbx:copy")
	if done = editorsTool(u, "sftp").pipe("get /home/agent/copy back\n", "-b", "-", "box.sbx"); done.code != 0 || readFile(t, filepath.Join(u.work, "back")) != string(content) {
		t.Errorf("the file came back changed: %s", done)
	}

	// A server that an editor has started ends with its connection.
	server := client.command("box.sbx", `stat -c %U copy; exec perl -MIO::Socket::INET -e '$SIG{HUP} = sub { open F, ">hung-up"; exit };
		$s = IO::Socket::INET->new(LocalAddr => "127.0.0.1:8000", Listen => 5); $| = 1; print "ready\n";
		while ($c = $s->accept) { if (++$n == 3) { $c->shutdown(1); print <$c> } else { print $c uc join "", <$c> } close $c }'`)
	output, err := server.StdoutPipe()
	check(t, err)
	check(t, server.Start())
	lines := bufio.NewScanner(output)
	for _, want := range []string{"agent", "ready"} {
		lines.Scan()
		equal(t, "the server's output", lines.Text(), want)
	}
	connect := editorsForward(client, "web", "localhost:8000")
	for range 2 {
		conn := connect()
		_, _ = io.WriteString(conn, "ping")
		check(t, conn.(*net.UnixConn).CloseWrite())
		answer, _ := io.ReadAll(conn)
		equal(t, "through -L", string(answer), "PING")
	}
	late := connect()
	_, _ = io.ReadAll(late)
	_, _ = io.WriteString(late, "heard\n")
	check(t, late.Close())
	defer time.AfterFunc(time.Minute, func() { _ = output.Close() }).Stop()
	lines.Scan()
	equal(t, "what is sent after the service's own end", lines.Text(), "heard")
	check(t, server.Process.Kill())
	_ = server.Wait()
	u.sh("box", "for i in $(seq 600); do test -e ~/hung-up && exit; sleep 0.1; done; false")
	contains(t, client.run("-W", "localhost:8000", "box.sbx").stderr, "connection refused")

	u.must("settings", "set", "ssh.agentForwardingEnabled", "true")
	equal(t, "the agent's variable", u.sh("box", "echo $SSH_AUTH_SOCK"), "/run/ssh-agent.sock")
	inside := agent.NewClient(editorsForward(client, "keys", "/run/ssh-agent.sock")())
	seen, err := inside.List()
	if err != nil || len(seen) != 1 {
		t.Fatalf("the sandbox sees %v: %v", seen, err)
	}
	signature, err := inside.Sign(seen[0], []byte("text"))
	check(t, err)
	public, err := ssh.ParsePublicKey(seen[0].Blob)
	check(t, err)
	check(t, public.Verify([]byte("text"), signature))
	if inside.RemoveAll() == nil || inside.Lock([]byte("x")) == nil {
		t.Error("the sandbox may change the agent")
	}
	left, _ := keys.List()
	equal(t, "the agent's keys", len(left), 1)
	u.must("settings", "unset", "ssh.agentForwardingEnabled")
	if _, err := inside.List(); err == nil {
		t.Error("the agent is still forwarded")
	}

	u.must("settings", "set", "ssh.workspaceRoot", "~/made")
	u.must("setup", "ssh", "--alias", "box-*", "--auto-create")
	equal(t, "a sandbox made by ssh", client.must("box-fresh", "echo $SANDBOX_NAME $WORKSPACE_DIR"), "fresh "+filepath.Join(u.home, "made/fresh"))
}

func TestEditorsSkillsAndDefaultMixins(t *testing.T) {
	u := newUser(t)
	writeFile(t, filepath.Join(u.home, ".claude/skills/review/SKILL.md"), "mine")
	u.must("skills", "import")
	own := u.mixin("own", "", "files/home/.agents/skills/of-kit/SKILL.md", "kit's")
	other := u.mixin("other", "requires: {agent: claude}\n", "files/home/other", "")
	u.must("settings", "set", "kit.defaults", `["`+own+`", "`+other+`"]`)
	u.create("reader", "--yes")
	equal(t, "the skills", u.sh("reader", `cd ~/.agents/skills; cat */SKILL.md; test ! -e ~/other; ! touch review/new 2>/dev/null`), "kit'smine")
	u.refused([]string{"run", "--name", "reader", "--skills", "off", "--no-default-kits"}, "--skills: off (was readonly)", "default mixin: "+own)

	u.must("create", "shell", "--name", "writer", "--skills", "readwrite", "--no-default-kits")
	u.must("recreate", "writer", "--yes")
	u.sh("writer", "cd ~/.agents/skills; test ! -e of-kit; mkdir learnt; echo new >learnt/SKILL.md; echo more >>review/SKILL.md")
	contains(t, u.must("skills", "ls"), "learnt", "a sandbox")
	u.must("skills", "rm", "review", "-f")
	equal(t, "the skills at the next launch", strings.Join(strings.Fields(u.must("run", "--name", "reader", "--", "-c", "ls ~/.agents/skills")), " "), "learnt of-kit")

	u.create("without", "--no-share-skills", "--no-default-kits")
	u.sh("without", "test ! -e /.sbx/skills; test ! -e ~/.agents/skills")
}
