package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// measureKits compares validation with the cost of starting sbx, and with
// itself at a tenth of the files. It runs from the repository's root.
func measureKits(b *bench) error {
	few, many := b.shrunk(200), b.shrunk(2000)
	small, large := filepath.Join(b.scratch, "small"), filepath.Join(b.scratch, "large")
	example, err := filepath.Abs("examples/team-config")
	if err := errors.Join(err, writeKit(small, few), writeKit(large, many)); err != nil {
		return err
	}
	validate := func(kit string) sample { return timed(b.sbx, "kit", "validate", kit) }
	return b.compare(comparison{
		work: "`sbx kit validate`, team-config", ours: validate(example),
		peerName: "`sbx version`", peer: timed(b.sbx, "version"),
		unit: "ms", warmUp: 3, rounds: 30, atMost: 2,
	}, comparison{
		work: fmt.Sprintf("`sbx kit validate`, %d files", many), ours: validate(large),
		peerName: fmt.Sprintf("%d files", few), peer: validate(small),
		unit: "ms", warmUp: 1, rounds: 15, atMost: 10,
	})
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
