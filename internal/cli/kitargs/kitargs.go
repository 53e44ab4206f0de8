// Package kitargs gathers the values of --kit-arg and --kit-args-file.
package kitargs

import (
	"fmt"
	"io"
	"maps"
	"os"

	"github.com/spf13/pflag"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/spec"
)

// Flags holds the two flags as they were given.
type Flags struct{ values, files []string }

// Bind adds the flags to a command.
func (f *Flags) Bind(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.values, "kit-arg", nil, "give a kit's argument a value, as `[KIT.]NAME=VALUE` (repeatable)")
	flags.StringArrayVar(&f.files, "kit-args-file", nil, "read kit arguments from a `FILE` of NAME=VALUE lines (repeatable)")
}

// Collect returns the values by name. A later file beats an earlier one, flags
// beat files, and the last flag wins.
func (f Flags) Collect() (map[string]string, error) {
	args := map[string]string{}
	for _, path := range f.files {
		data, err := readFile(path)
		if err != nil {
			return nil, hint.With(fmt.Errorf("read the argument file: %w", err), "give --kit-args-file a file of NAME=VALUE lines")
		}
		read, err := spec.ParseArgs(path, data)
		if err != nil {
			return nil, err
		}
		maps.Copy(args, read)
	}
	for i, text := range f.values {
		name, value, err := spec.ParseArg(text)
		if err != nil {
			return nil, fmt.Errorf("--kit-arg number %d: %w", i+1, err)
		}
		args[name] = value
	}
	return args, nil
}

// Words returns the flags again, for a command to suggest.
func (f Flags) Words() (words []string) {
	for _, path := range f.files {
		words = append(words, "--kit-args-file", path)
	}
	for _, text := range f.values {
		words = append(words, "--kit-arg", text)
	}
	return words
}

// readFile reads just enough for the parser to refuse a file that is too large.
func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, spec.MaxBytes+1))
}
