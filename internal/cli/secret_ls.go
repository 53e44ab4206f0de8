package cli

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/secret"
)

type secretLsOptions struct {
	scopeOptions
	filter secretFilter
	quiet  bool
	format output.Format
}

func newSecretLsCommand(a *app) *cobra.Command {
	var o secretLsOptions
	cmd := &cobra.Command{
		Use: "ls", Aliases: []string{"list"},
		Short:   "List secrets, without any part of their values",
		Example: "  sbx secret ls\n  sbx secret ls --sandbox claude-shop --json",
		Args:    arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			_, err := o.take(cmd, args, 0)
			if err := cmp.Or(err, o.filter.parse(cmd)); err != nil {
				return err
			}
			return runSecretLs(cmd.Context(), a, o)
		},
	}
	flags := cmd.Flags()
	o.bind(flags, "list only the secrets of this `SANDBOX`")
	flags.Lookup("global").Hidden = false
	flags.StringVar(&o.filter.service, "service", "", "list only the secrets of this `SERVICE`")
	o.filter.bind(cmd, "list only")
	flags.BoolVarP(&o.quiet, "quiet", "q", false, "print only the names")
	formatFlags(cmd, &o.format)
	return cmd
}

func runSecretLs(ctx context.Context, a *app, o secretLsOptions) error {
	name, err := a.sandboxName(ctx, o.sandbox)
	if err != nil {
		return err
	}
	all, err := a.daemon().Secrets(ctx)
	if err != nil {
		return err
	}
	listed := slices.DeleteFunc(slices.Clone(all), func(s api.Secret) bool {
		return (o.global || name != "") && s.Sandbox != name || !o.filter.matches(s)
	})
	listing := newSecretListing(listed, all)
	switch {
	case o.quiet:
		return results(a, listed, secretName)
	case o.format.Structured():
		return o.format.Encode(a.stdout, listing)
	case len(listed) == 0 && listing.EnvOnly > 0:
		return a.result("No secrets found. Store the keys in this shell's variables with: sbx secret import")
	case len(listed) == 0:
		return a.result("No secrets found. Store one with: sbx secret set SERVICE")
	}
	return a.writeSecretTables(listed)
}

func (a *app) writeSecretTables(listed []api.Secret) error {
	var rows, custom [][]string
	for _, s := range listed {
		scope := cmp.Or(s.Sandbox, "("+secretScope(s)+")")
		if s.Custom != nil {
			custom = append(custom, []string{scope, strings.Join(s.Custom.Hosts, ","), cmp.Or(s.Custom.Variable, "-"), s.Custom.Placeholder, masked(s)})
		} else {
			rows = append(rows, []string{scope, secretType(s), secretName(s), masked(s)})
		}
	}
	heading := []string{"CUSTOM SECRETS"}
	if len(rows) > 0 {
		if err := output.WriteTable(a.stdout, []string{"SCOPE", "TYPE", "NAME", "SECRET"}, rows); err != nil || len(custom) == 0 {
			return err
		}
		heading = []string{"", heading[0]}
	}
	if err := results(a, heading, func(line string) string { return line }); err != nil {
		return err
	}
	return output.WriteTable(a.stdout, []string{"SCOPE", "TARGETS", "ENV", "PLACEHOLDER", "SECRET"}, custom)
}

func secretScope(s api.Secret) string {
	if isHostOnly(s) {
		return "host-only"
	}
	return cmp.Or(s.Sandbox, "global")
}

func secretType(s api.Secret) string {
	if isForService(s) {
		return "service"
	}
	return string(s.Kind)
}

// masked stands for a value, of which the daemon gives out no part.
func masked(s api.Secret) string {
	switch {
	case s.Kind == secret.KindLogin:
		return "(oauth configured)"
	case s.Source == "":
		return "(stored)"
	case s.Refresh == 0:
		return "(" + s.Source + ", " + onDemand + ")"
	}
	return "(" + s.Source + ", " + strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(s.Refresh.String()) + ")"
}

// beats reports whether a service's key is used in place of another secret, in some sandbox.
func beats(key, other api.Secret) bool {
	if key.Kind != secret.KindAPIKey || key.Service != other.Service {
		return false
	}
	if other.Kind == secret.KindLogin {
		return key.Sandbox == other.Sandbox || key.Sandbox == "" || other.Sandbox == ""
	}
	return other.Kind == secret.KindAPIKey && other.Sandbox == "" && key.Sandbox != ""
}

type secretListing struct {
	Secrets  []secretRecord `json:"secrets"`
	Custom   []customRecord `json:"custom_secrets"`
	Shadowed []string       `json:"shadowed_services"`
	EnvOnly  int            `json:"env_only_count"`
}

type secretRecord struct {
	Scope        string    `json:"scope"`
	Type         string    `json:"type"`
	Name         string    `json:"name"`
	Secret       string    `json:"secret"`
	Username     string    `json:"username,omitempty"`
	AuthEndpoint string    `json:"auth_endpoint,omitempty"`
	Store        string    `json:"store"`
	UpdatedAt    time.Time `json:"updated_at"`
}

type customRecord struct {
	Scope       string   `json:"scope"`
	Targets     []string `json:"targets"`
	Env         string   `json:"env"`
	Placeholder string   `json:"placeholder"`
	Secret      string   `json:"secret"`
}

func newSecretListing(listed, all []api.Secret) secretListing {
	listing := secretListing{Secrets: []secretRecord{}, Custom: []customRecord{}, Shadowed: []string{}}
	for _, s := range listed {
		if s.Custom != nil {
			listing.Custom = append(listing.Custom, customRecord{secretScope(s), s.Custom.Hosts, s.Custom.Variable, s.Custom.Placeholder, masked(s)})
			continue
		}
		record := secretRecord{Scope: secretScope(s), Type: secretType(s), Name: secretName(s), Secret: masked(s), Store: s.Store, UpdatedAt: s.UpdatedAt}
		if s.Registry != nil {
			record.Username, record.AuthEndpoint = s.Registry.Username, s.Registry.AuthEndpoint
		}
		listing.Secrets = append(listing.Secrets, record)
		if !slices.Contains(listing.Shadowed, s.Service) && slices.ContainsFunc(all, func(key api.Secret) bool { return beats(key, s) }) {
			listing.Shadowed = append(listing.Shadowed, s.Service)
		}
	}
	for _, service := range knownServices() {
		if keyVariable(service) != "" && !slices.ContainsFunc(all, secretFilter{service: service}.matches) {
			listing.EnvOnly++
		}
	}
	return listing
}
