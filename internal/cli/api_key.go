package cli

import (
	"context"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/apikey"
	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/internal/home"
)

func newAPIKeyCommand(a *app) *cobra.Command {
	var format output.Format
	create := &cobra.Command{
		Use:     "create NAME",
		Short:   "Make a key, and print it this once",
		Example: "  sbx api-key create ci > ci.key",
		Args:    arguments(1, 1),
		RunE:    func(_ *cobra.Command, args []string) error { return runAPIKeyCreate(a, args[0], format) },
	}
	ls := &cobra.Command{
		Use: "ls", Aliases: []string{"list"},
		Short:   "List the keys by name",
		Example: "  sbx api-key ls --json",
		Args:    arguments(0, 0),
		RunE:    func(*cobra.Command, []string) error { return runAPIKeyLs(a, format) },
	}
	rm := &cobra.Command{
		Use: "rm NAME...", Aliases: []string{"remove"},
		Short:   "Remove keys, and end their open requests",
		Example: "  sbx api-key rm ci",
		Args:    arguments(1, unlimited),
		RunE: func(cmd *cobra.Command, names []string) error {
			keys, err := openAPIKeys()
			if err != nil {
				return err
			}
			return a.removeEach(cmd.Context(), "API key", names, format, func(_ context.Context, name string) (string, error) { return "", keys.Remove(name) })
		},
	}
	for _, cmd := range []*cobra.Command{create, ls, rm} {
		formatFlags(cmd, &format)
	}
	return group("api-key", "Make, list and remove the keys that sbx serve accepts", "  sbx api-key create ci\n  sbx api-key rm ci", create, ls, rm)
}

func openAPIKeys() (*apikey.Store, error) {
	h, err := home.Locate(os.Getenv)
	if err != nil {
		return nil, err
	}
	return apikey.NewStore(h.APIKeysFile()), h.Ensure()
}

func runAPIKeyCreate(a *app, name string, format output.Format) error {
	keys, err := openAPIKeys()
	if err != nil {
		return err
	}
	secret, err := keys.Create(name)
	if err != nil {
		return err
	}
	a.note("sbx keeps only a hash of key %s, so it cannot show it again", name)
	if format.Structured() {
		return format.Encode(a.stdout, map[string]string{"name": name, "key": secret})
	}
	return a.result("%s", secret)
}

func runAPIKeyLs(a *app, format output.Format) error {
	store, err := openAPIKeys()
	if err != nil {
		return err
	}
	keys, err := store.List()
	type listed struct {
		Name      string    `json:"name"`
		CreatedAt time.Time `json:"created_at"`
	}
	list, rows := []listed{}, [][]string{}
	for _, key := range keys {
		list, rows = append(list, listed{key.Name, key.CreatedAt}), append(rows, []string{key.Name, timeAgo(key.CreatedAt)})
	}
	switch {
	case err != nil:
		return err
	case format.Structured():
		return format.Encode(a.stdout, list)
	case len(keys) == 0:
		return a.result("No API keys found. Make one with: sbx api-key create NAME")
	}
	return output.WriteTable(a.stdout, []string{"NAME", "CREATED"}, rows)
}
