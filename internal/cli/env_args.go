package cli

import (
	"fmt"
	"io"
	"maps"
	"os"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/spec"
)

// collectEnvArgs lets a later file beat an earlier one, and flags beat files.
func collectEnvArgs(files, flags []string) (map[string]string, error) {
	args := map[string]string{}
	for _, path := range files {
		data, err := readArgsFile(path)
		if err != nil {
			return nil, hint.With(fmt.Errorf("read the argument file: %w", err), "give --env-args-file a file of NAME=VALUE lines")
		}
		read, err := spec.ParseArgs(path, data)
		if err != nil {
			return nil, err
		}
		maps.Copy(args, read)
	}
	for i, text := range flags {
		name, value, err := spec.ParseArg(text)
		if err != nil {
			return nil, fmt.Errorf("--env-arg number %d: %w", i+1, err)
		}
		args[name] = value
	}
	return args, nil
}

func readArgsFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, spec.MaxBytes+1))
}
