// Command generate writes the command reference into ./docs, for `make docs`.
package main

import (
	"log"
	"os"
	"path/filepath"

	"github.com/sbx/sbx/internal/cli"
	"github.com/sbx/sbx/internal/manual"
)

func main() {
	folder := filepath.Join("docs", manual.Folder)
	if err := os.RemoveAll(folder); err != nil {
		log.Fatal(err)
	}
	if err := os.Mkdir(folder, 0o755); err != nil {
		log.Fatal(err)
	}
	for path, page := range manual.Markdown(manual.Read(cli.Commands())) {
		if err := os.WriteFile(filepath.Join("docs", path), []byte(page), 0o644); err != nil {
			log.Fatal(err)
		}
	}
}
