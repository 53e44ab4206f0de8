package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/home"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/sshconfig"
)

type setupSSHOptions struct {
	alias                              string
	autoCreate, autoCreateGiven, print bool
}

func newSetupSSHCommand(a *app, name string) *cobra.Command {
	var o setupSSHOptions
	cmd := &cobra.Command{
		Use:   name,
		Short: "Make ssh, scp and remote editors reach a sandbox as SANDBOX.sbx",
		Long: `Make ssh, scp and remote editors reach a sandbox as SANDBOX.sbx.

It adds a marked block to the top of ~/.ssh/config and keeps all else. Run it again
if sbx moves. Sandboxes get no agent, X11 or remote forwarding from your client.`,
		Example: "  sbx setup ssh\n  ssh claude-shop.sbx\n  sbx setup ssh --alias 'box-*' --auto-create",
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if o.autoCreateGiven = cmd.Flags().Changed("auto-create"); o.autoCreateGiven && o.print {
				return usageError(cmd, errors.New("--auto-create and --print exclude each other"))
			}
			return runSetupSSH(cmd.Context(), a, o)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.alias, "alias", sshconfig.DefaultAlias, "the `PATTERN` of host names, in which * is the sandbox's name")
	flags.BoolVar(&o.autoCreate, "auto-create", false, "create a sandbox when ssh names one that does not exist")
	flags.BoolVar(&o.print, "print", false, "print the block and change nothing")
	return cmd
}

func runSetupSSH(ctx context.Context, a *app, o setupSSHOptions) error {
	if err := sshconfig.CheckAlias(o.alias); err != nil {
		return err
	}
	h, err := home.Locate(os.Getenv)
	if err != nil {
		return err
	}
	block, err := sshBlock(h, o.alias)
	if err != nil {
		return err
	}
	if isShared() { // or an editor without the variables would reach this machine's daemon
		host, err := a.sharedHost()
		if err != nil {
			return err
		}
		block.Env = append(block.Env, host.Pin())
	}
	if o.print {
		text, err := block.Merge("")
		if err == nil {
			_, err = io.WriteString(a.stdout, text)
		}
		return err
	}
	if err := a.checkSSHClient(ctx); err != nil {
		return err
	}
	if o.autoCreateGiven {
		if err := storeSetting(h, settings.SSHAutoCreate, fmt.Sprint(o.autoCreate)); err != nil {
			return err
		}
	}
	path, err := sshConfigPath()
	if err != nil {
		return err
	}
	changed, err := block.Install(path)
	if err != nil {
		return err
	}
	outcome := "is up to date"
	if changed {
		outcome = "updated"
	}
	return a.result("%s %s; connect with: ssh %s", path, outcome, strings.Replace(o.alias, "*", "SANDBOX", 1))
}

func storeSetting(h home.Home, key, value string) error {
	if err := h.Ensure(); err != nil {
		return err
	}
	_, err := settings.Set(h.SettingsFile(), key, value)
	return err
}

func sshConfigPath() (string, error) {
	folder, err := os.UserHomeDir()
	return filepath.Join(folder, ".ssh", "config"), err
}

// sshBlock spells out sbx and its state, since an editor has neither the shell's PATH nor its variables.
func sshBlock(h home.Home, alias string) (sshconfig.Block, error) {
	program, err := os.Executable()
	if err != nil {
		return sshconfig.Block{}, err
	}
	// A package manager's link outlasts the version that it leads to.
	if link, err := exec.LookPath("sbx"); err == nil && filepath.IsAbs(link) {
		if target, _ := filepath.EvalSymlinks(link); target == program {
			program = link
		}
	}
	block := sshconfig.Block{Alias: alias, Program: program}
	if os.Getenv("SBX_HOME") != "" {
		block.Env = []string{"SBX_HOME=" + h.Folder}
		return block, nil
	}
	for _, name := range []string{"XDG_STATE_HOME", "XDG_CONFIG_HOME"} {
		if folder := os.Getenv(name); filepath.IsAbs(folder) {
			block.Env = append(block.Env, name+"="+folder)
		}
	}
	return block, nil
}

// checkSSHClient matters because an option that ssh does not know stops it for every host.
func (a *app) checkSSHClient(ctx context.Context) error {
	said, err := exec.CommandContext(ctx, "ssh", "-F", os.DevNull, "-o", "KnownHostsCommand=none", "-V").CombinedOutput()
	switch {
	case errors.Is(err, exec.ErrNotFound):
		a.warn("ssh is not on your PATH; install OpenSSH 8.5 or later")
	case err != nil && strings.Contains(string(said), "knownhostscommand"):
		return hint.With(errors.New("your ssh lacks the option KnownHostsCommand"), "install OpenSSH 8.5 or later")
	case err != nil:
		return hint.With(fmt.Errorf("ssh does not run (%w): %s", err, strings.TrimSpace(string(said))), "make `ssh -V` work, and run this again")
	}
	return nil
}
