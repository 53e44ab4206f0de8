package cli

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/crypto/ssh"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/home"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/sshconfig"
	"github.com/sbx/sbx/internal/sshserver"
	"github.com/sbx/sbx/internal/stream"
	"github.com/sbx/sbx/sandbox"
)

func newSSHCommand(a *app) *cobra.Command {
	old := newSetupSSHCommand(a, "setup")
	old.Hidden = true
	return group("ssh", "Serve the SSH client that `sbx setup ssh` has configured", "  sbx ssh known-hosts claude-shop.sbx",
		newSSHProxyCommand(a), newKnownHostsCommand(a), old)
}

func newSSHProxyCommand(a *app) *cobra.Command {
	var alias string
	cmd := &cobra.Command{
		Use:     "proxy HOST",
		Short:   "Speak SSH for a sandbox on standard input and output",
		Long:    "Speak SSH for a sandbox on standard input and output, and start it if it is stopped.\nssh runs this as its ProxyCommand.",
		Example: "  ssh -o ProxyCommand='sbx ssh proxy %n' claude-shop.sbx",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := sshconfig.CheckAlias(alias); err != nil {
				return err
			}
			return runSSHProxy(cmd.Context(), a, sshconfig.SandboxName(alias, args[0]))
		},
	}
	cmd.Flags().StringVar(&alias, "alias", sshconfig.DefaultAlias, "the `PATTERN` of HOST, in which * is the sandbox's name")
	return cmd
}

func newKnownHostsCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "known-hosts HOST",
		Short:   "Print the host key of `sbx ssh proxy`, as a line of known_hosts",
		Example: "  sbx ssh known-hosts claude-shop.sbx",
		Args:    arguments(1, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			key, err := sshHostKey()
			if err != nil {
				return err
			}
			line := ssh.MarshalAuthorizedKey(key.PublicKey())
			return a.result("%s %s", args[0], line[:len(line)-1])
		},
	}
}

func sshHostKey() (ssh.Signer, error) {
	h, err := home.Locate(os.Getenv)
	if err == nil {
		err = h.Ensure()
	}
	if err != nil {
		return nil, err
	}
	return sshserver.HostKey(h.SSHHostKey())
}

func runSSHProxy(ctx context.Context, a *app, name string) error {
	wire := a.stdout
	a.stdout, a.noInput = a.stderr, true
	key, err := sshHostKey()
	if err != nil {
		return err
	}
	daemon := a.daemon()
	start := func(report func(sandbox.Progress)) (api.Sandbox, error) {
		return daemon.Start(ctx, name, api.StartRequest{KeepCut: true}, report) // editors reconnect by themselves
	}
	box, err := a.withProgress(true, start)
	if api.HasCode(err, api.CodeNotFound) {
		// An editor opens several connections at once, and one of them wins.
		if box, err = a.createForSSH(ctx, name, err); api.HasCode(err, api.CodeExists) {
			box, err = a.withProgress(true, start)
		}
	}
	if err != nil {
		return err
	}
	attached := a.runningDaemon() // a daemon that the user stops must stay stopped
	return sshserver.Serve(ctx, a.stdin, wire, key, func(ctx context.Context, request api.ProcessRequest, session stream.Session) (int, error) {
		request.SSH = true
		process, err := attached.StartProcess(ctx, box.ID, request)
		if err != nil {
			return 0, err
		}
		a.showNotices(process.Notices)
		session.Dial = func(ctx context.Context) (io.ReadWriteCloser, error) {
			for deadline := time.Now().Add(daemonPatience); ; time.Sleep(100 * time.Millisecond) {
				if conn, err := attached.Attach(ctx, process); !daemonIsAway(err) || time.Now().After(deadline) || ctx.Err() != nil {
					return conn, err
				}
			}
		}
		return session.Run(ctx)
	})
}

// createForSSH gives no consent, since nobody can be asked.
func (a *app) createForSSH(ctx context.Context, name string, notFound error) (box api.Sandbox, err error) {
	stored, err := loadSettings()
	if err != nil {
		return box, err
	}
	if !stored.Bool(settings.SSHAutoCreate) {
		return box, hint.With(notFound, "list the sandboxes with `sbx ls`, or have ssh create them: sbx settings set %s true", settings.SSHAutoCreate)
	}
	if err := sandbox.CheckName(name); err != nil {
		return box, err
	}
	options := sandboxOptions{agent: stored.String(settings.SSHDefaultAgent), name: name, quiet: true}
	options.template = stored.String(settings.SSHDefaultTemplate)
	if root := stored.String(settings.SSHWorkspaceRoot); root != "" {
		options.paths = []string{filepath.Join(root, name)}
		if err := os.MkdirAll(options.paths[0], 0o755); err != nil {
			return box, hint.With(err, "check the setting %s", settings.SSHWorkspaceRoot)
		}
	}
	o, err := a.readOrder(ctx, options)
	if err != nil {
		return box, err
	}
	existing, err := a.find(ctx, o)
	if err != nil {
		return box, err
	}
	if existing != nil {
		return existing.Sandbox, nil
	}
	a.say("Creating sandbox %s", name)
	return a.create(ctx, o)
}
