package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// prepareKits compares validation with the cost of starting sbx, and with
// itself at a tenth of the files. It runs from the repository's root.
func prepareKits(binary, scratch string) ([]comparison, error) {
	const few, many = 200, 2000
	small, large := filepath.Join(scratch, "small"), filepath.Join(scratch, "large")
	for folder, files := range map[string]int{small: few, large: many} {
		if err := writeKit(folder, files); err != nil {
			return nil, err
		}
	}
	validate := func(kit string) []string { return []string{binary, "kit", "validate", kit} }
	return []comparison{{
		work: "sbx kit validate, team-config", ours: validate("./examples/team-config"),
		peerName: "sbx version", peer: []string{binary, "version"}, target: 2,
	}, {
		work: fmt.Sprintf("sbx kit validate, %d files", many), ours: validate(large),
		peerName: fmt.Sprintf("%d files", few), peer: validate(small), target: 10,
	}}, nil
}

// writeKit makes a kit whose files each hold 2 KB and a placeholder, twenty to a folder.
func writeKit(folder string, files int) error {
	const spec = "schemaVersion: \"2\"\nkind: mixin\nname: bench\nargs: {team: {default: platform}}\n"
	content := []byte("team = ${{ kit.args.team }}\n" + strings.Repeat("an ordinary setting\n", 100))
	for i := range files {
		path := filepath.Join(folder, "files", "home", fmt.Sprint("folder-", i/20), fmt.Sprint("file-", i))
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, content, 0o644); err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(folder, "spec.yaml"), []byte(spec), 0o644)
}
