package cli

import (
	"cmp"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/registryauth"
	"github.com/sbx/sbx/policy"
)

// secretFilter picks the secrets that fit all of its fields that are set.
type secretFilter struct {
	service, registry           string
	host, variable, placeholder string
}

func (f *secretFilter) bind(cmd *cobra.Command, verb string) {
	flags := cmd.Flags()
	flags.StringVar(&f.registry, "registry", "", verb+" the login for the registry at this `HOST`")
	flags.StringVar(&f.host, "host", "", verb+" the custom secrets that were stored with this host `PATTERN`")
	flags.StringVar(&f.variable, "env-name", "", verb+" the custom secret of this `VARIABLE`")
	flags.StringVar(&f.variable, "env", "", "")
	flags.StringVar(&f.placeholder, "placeholder", "", verb+" the custom secret that has this `PLACEHOLDER`")
	hide(flags, "env")
}

// parse spells hosts as the daemon stores them.
func (f *secretFilter) parse(cmd *cobra.Command) (err error) {
	if err := noEmptyFlag(cmd, "service", "registry", "host", "env-name", "env", "placeholder", "proxy"); err != nil {
		return err
	}
	if f.host != "" {
		pattern, err := policy.ParsePattern(f.host)
		if err != nil {
			return err
		}
		f.host = pattern.String()
	}
	if f.registry != "" {
		f.registry, err = registryauth.Host(f.registry)
	}
	return err
}

func (f secretFilter) matches(s api.Secret) bool {
	switch {
	case f.service != "" && (!isForService(s) || s.Service != f.service):
		return false
	case f.registry != "" && (s.Registry == nil || s.Registry.Host != f.registry):
		return false
	case s.Custom == nil:
		return cmp.Or(f.host, f.variable, f.placeholder) == ""
	}
	return (f.host == "" || slices.Contains(s.Custom.Hosts, f.host)) &&
		(f.variable == "" || f.variable == s.Custom.Variable) &&
		(f.placeholder == "" || f.placeholder == s.Custom.Placeholder)
}
