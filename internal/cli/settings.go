package cli

import (
	"context"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/internal/home"
	"github.com/sbx/sbx/internal/settings"
)

const settingValueWidth, settingDescriptionWidth = 30, 60

func newSettingsCommand(a *app) *cobra.Command {
	set := &cobra.Command{
		Use:   "set KEY VALUE",
		Short: "Store a setting",
		Example: `  sbx settings set template.source local
  sbx settings set network.hosts '{"db.example.test": "192.0.2.7"}'`,
		Args: arguments(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.changeSetting(cmd.Context(), args[0], func(path string) (string, error) {
				if err := settings.CheckUnfixed(args[0], args[1]); err != nil {
					return "", err
				}
				if err := a.keepProxyPassword(cmd.Context(), args[0], args[1]); err != nil {
					return "", err
				}
				return settings.Set(path, args[0], args[1])
			})
		},
	}
	set.Flags().SetInterspersed(false) // a value may start with a dash
	unset := &cobra.Command{
		Use:     "unset KEY",
		Short:   "Return a setting to its default",
		Example: "  sbx settings unset template.source",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.changeSetting(cmd.Context(), args[0], func(path string) (string, error) { return "", settings.Unset(path, args[0]) })
		},
	}
	return group("settings", "Show and change settings", "  sbx settings ls\n  sbx settings set template.source local",
		newSettingsLsCommand(a), newSettingsGetCommand(a), set, unset)
}

func loadSettings() (*settings.Settings, error) {
	h, err := home.Locate(os.Getenv)
	if err != nil {
		return nil, err
	}
	return settings.Load(h.SettingsFile(), settings.Overrides(os.Getenv))
}

func loadSetting(key string) (settings.Record, error) {
	current, err := loadSettings()
	if err != nil {
		return settings.Record{}, err
	}
	return current.Record(key)
}

type settingsLsOptions struct {
	all, whole bool
	format     output.Format
}

func newSettingsLsCommand(a *app) *cobra.Command {
	var o settingsLsOptions
	cmd := &cobra.Command{
		Use: "ls", Aliases: []string{"list"},
		Short:   "List the settings",
		Example: "  sbx settings ls --no-trunc",
		Args:    arguments(0, 0),
		RunE:    func(*cobra.Command, []string) error { return runSettingsLs(a, o) },
	}
	cmd.Flags().BoolVar(&o.all, "all", false, "also list the settings of Docker's sbx that have no effect here")
	cmd.Flags().BoolVar(&o.whole, "no-trunc", false, "do not shorten values and descriptions")
	formatFlags(cmd, &o.format)
	return cmd
}

func runSettingsLs(a *app, o settingsLsOptions) error {
	current, err := loadSettings()
	if err != nil {
		return err
	}
	records := current.Records(o.all)
	if o.format.Structured() {
		return o.format.Encode(a.stdout, output.List(records))
	}
	var rows [][]string
	for _, record := range records {
		value, description := record.Text(), record.Description
		if !o.whole {
			value, description = output.Truncate(value, settingValueWidth), output.Truncate(description, settingDescriptionWidth)
		}
		rows = append(rows, []string{record.Key, value, record.Type, record.Source, strconv.FormatBool(record.RequiresRestart), description})
	}
	return output.WriteTable(a.stdout, []string{"KEY", "VALUE", "TYPE", "SOURCE", "RESTART", "DESCRIPTION"}, rows)
}

func newSettingsGetCommand(a *app) *cobra.Command {
	var format output.Format
	cmd := &cobra.Command{
		Use:     "get KEY",
		Short:   "Print a setting's value",
		Example: "  sbx settings get template.source",
		Args:    arguments(1, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			record, err := loadSetting(args[0])
			switch {
			case err != nil:
				return err
			case format.Structured():
				return format.Encode(a.stdout, record)
			}
			return a.result("%s", record.Text())
		},
	}
	formatFlags(cmd, &format)
	return cmd
}

// keepProxyPassword moves the password in a proxy's URL to the secret store.
func (a *app) keepProxyPassword(ctx context.Context, key, value string) error {
	address, err := settings.ParseProxyURL(value)
	if err != nil || !slices.Contains(settings.ProxyKeys(), key) || address.User == nil {
		return nil // setting it reports a bad value
	}
	if password, _ := address.User.Password(); password == "" {
		if !a.canAsk() {
			return nil
		}
		if password, err = a.prompter().Hidden(ctx, "Password at the proxy (hidden; Enter skips): "); err != nil || password == "" {
			return err
		}
		address.User = url.UserPassword(address.User.Username(), password)
	}
	if err := a.daemon().SetProxyPassword(ctx, address.String()); err != nil {
		return err
	}
	a.note("the password is stored as a secret, not with the settings")
	return nil
}

func (a *app) changeSetting(ctx context.Context, key string, change func(path string) (warning string, err error)) error {
	h, err := home.Locate(os.Getenv)
	if err != nil {
		return err
	}
	if err := h.Ensure(); err != nil {
		return err
	}
	before, _ := loadSetting(key) // it may be the value that needs repair
	warning, err := change(h.SettingsFile())
	if err != nil {
		return err
	}
	if slices.Contains(settings.ProxyKeys(), key) && strings.Contains(before.Text(), "@") {
		if err := a.daemon().DropProxyPasswords(ctx); err != nil {
			a.warn("the old proxy's password could not be deleted: %v", err)
		}
	}
	if warning != "" {
		a.warn("%s", warning)
	}
	// The change is made, even if another value in the file still needs repair.
	if record, err := loadSetting(key); err == nil {
		a.warnOfStoredSecrets(h, record)
		if record.Source == settings.SourceVariable {
			a.warn("%s is set in this shell, and overrides %s", record.EnvVar, key)
		}
		if record.Source == settings.SourceOrg {
			a.note("%s stays fixed by your organisation, in %s", key, record.FixedAt)
		}
		if record.RequiresRestart {
			a.note("this applies after: sbx daemon restart")
		}
	}
	return a.result("Updated %s", key)
}
