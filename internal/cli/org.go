package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/home"
	"github.com/sbx/sbx/internal/mandatory"
	"github.com/sbx/sbx/internal/org"
	"github.com/sbx/sbx/internal/registryauth"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/signature"
	"github.com/sbx/sbx/internal/sigstoreconfig"
	"github.com/sbx/sbx/internal/trust"
	"github.com/sbx/sbx/kit"
)

func newOrgCommand(a *app) *cobra.Command {
	var format output.Format
	check := &cobra.Command{
		Use:   "check [FILE]",
		Short: "Check an administrator's file, and show what it decides",
		Long: `Check an administrator's file as a new user would meet it, and show what it decides.
It reads the keys and certificates that the file names, and fetches and verifies its
mixins. With no FILE, it checks the installed one, with its owner and permissions.`,
		Example: "  sbx org check ./org.yaml\n  sbx org check --json",
		Args:    arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return runOrgCheck(cmd.Context(), a, args[0], format)
			}
			if err := org.CheckOwner(org.Path()); err != nil {
				return err
			}
			return runOrgCheck(cmd.Context(), a, org.Path(), format)
		},
	}
	formatFlags(check, &format)
	return group("org", "Work with the administrator's file, which outranks users' settings", "  sbx org check ./org.yaml", check)
}

type orgReport struct {
	Path     string            `json:"path"`
	Settings []settings.Record `json:"settings"`
	Mixins   []kit.Info        `json:"mixins"`
	Deny     []ruleRecord      `json:"deny"`
	Warnings []string          `json:"warnings"`
}

func runOrgCheck(ctx context.Context, a *app, path string, format output.Format) error {
	fixed, err := settings.CheckOrg(path)
	if err != nil {
		return err
	}
	report := orgReport{Path: path, Settings: []settings.Record{}, Deny: []ruleRecord{}, Warnings: output.List(fixed.OrgGaps())}
	if report.Mixins, err = a.tryMandatory(ctx, fixed); err != nil {
		return err
	}
	var rows [][]string
	for _, record := range fixed.Records(false) {
		if record.Source == settings.SourceOrg {
			report.Settings, rows = append(report.Settings, record), append(rows, []string{"setting", record.Key, record.Text()})
		}
	}
	for _, info := range report.Mixins {
		rows = append(rows, []string{"mixin", info.Name, cmp.Or(info.Pinned, info.Reference)})
	}
	for _, rule := range fixed.Org().Deny {
		report.Deny = append(report.Deny, newRuleRecord(rule, false))
		rows = append(rows, []string{"deny", rule.Name, describeRequests(rule) + strings.Join(rule.Resources, ", ")})
	}
	if format.Structured() {
		return format.Encode(a.stdout, report)
	}
	if len(rows) > 0 {
		if err := output.WriteTable(a.stdout, []string{"KIND", "NAME", "VALUE"}, rows); err != nil {
			return err
		}
	}
	for _, warning := range report.Warnings {
		a.warn("%s", warning)
	}
	return a.result("%s is valid", path)
}

// tryMandatory composes the mixins with the shell agent. It goes by fixed alone,
// so it works while the installed file is broken.
func (a *app) tryMandatory(ctx context.Context, fixed *settings.Settings) ([]kit.Info, error) {
	h, err := home.Locate(os.Getenv)
	if err != nil {
		return nil, err
	}
	file, transport := fixed.Org(), ownTransport(h, fixed)
	policy := trust.Policy{Settings: fixed, Service: func() (signature.Service, error) { return sigstoreconfig.Service(fixed, h, transport, false) }}
	options := kit.LoadOptions{Admit: policy.Admit, Remote: kit.Remote{
		CacheDir: filepath.Join(h.CacheFolder(), "kits"), Transport: transport, Progress: a.showTransfers("Fetching"),
		RegistryLogin: func(_ context.Context, host string) (username, password string, ok bool, err error) {
			return registryauth.Login(h, host)
		},
	}}
	shell, err := kit.Load(ctx, "shell", options)
	if err != nil {
		return nil, err
	}
	kits, infos := []kit.Source{shell}, []kit.Info{}
	var args map[string]string
	for _, mixin := range file.Mixins {
		source, err := kit.Load(ctx, mixin.Reference, options)
		if err == nil {
			err = policy.Check(ctx, source)
		}
		if err == nil {
			args, err = mandatory.FixArguments(file, mixin, headingOf(source).Name, args)
		}
		var plan *kit.Plan
		if kits = append(kits, source); err == nil {
			plan, err = kit.Compose(kits, kit.ComposeOptions{Args: args})
		}
		if err != nil {
			return nil, hint.With(fmt.Errorf("%s:%d: this mixin would stop new sandboxes: %s", file.Path, mixin.Line, err.Error()),
				"it must be a mixin that suits every agent, has a value for each argument, and passes the kit.* settings of this file")
		}
		infos = append(infos, plan.Kits[len(plan.Kits)-1])
	}
	return infos, nil
}
