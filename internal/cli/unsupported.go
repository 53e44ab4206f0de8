package cli

import "github.com/spf13/pflag"

// unsupportedError is the whole answer to a flag of Docker's sbx that cannot take effect here.
type unsupportedError string

func (e unsupportedError) Error() string { return string(e) }

func refuseFlags(flags *pflag.FlagSet, instead string, names ...string) {
	for _, name := range names {
		flags.BoolFunc(name, "", func(string) error { return unsupportedError("--" + name + " is not supported: " + instead) })
		hide(flags, name)
	}
}

// unsupportedFlags answers each such flag of run and create with what to do instead.
func unsupportedFlags(flags *pflag.FlagSet) {
	refuseFlags(flags, "sbx serves no models, so give the agent its own flag after --, as in: sbx run claude -- --model opus",
		"model", "provider", "variant", "overflow-model", "overflow-provider")
	refuseFlags(flags, "profiles belong to Docker's hosted governance; set rules with `sbx policy` or --deny-network", "profile")
}
