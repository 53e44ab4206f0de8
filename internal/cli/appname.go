package cli

import (
	"os"

	"github.com/spf13/pflag"

	"github.com/sbx/sbx/internal/home"
)

// appNameFlag moves SBX_HOME, so that the daemon and every other program that
// this one starts agree with it.
func appNameFlag(flags *pflag.FlagSet) {
	var base *home.Home // the flag may be parsed twice
	flags.Func("app-name", "use a separate daemon, state and secrets", func(name string) error {
		if base == nil {
			found, err := home.Locate(os.Getenv)
			if err != nil {
				return err
			}
			base = &found
		}
		folder, err := base.AppFolder(name)
		if err != nil {
			return err
		}
		return os.Setenv("SBX_HOME", folder)
	})
	hide(flags, "app-name")
}
