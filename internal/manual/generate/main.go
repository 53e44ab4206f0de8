// Command generate writes the command reference, the OpenAPI document and the table of SDK routes into ./docs, for `make docs`.
package main

import (
	"log"
	"os"
	"path/filepath"

	"github.com/sbx/sbx/internal/cli"
	"github.com/sbx/sbx/internal/daemon"
	"github.com/sbx/sbx/internal/managed"
	"github.com/sbx/sbx/internal/manual"
)

func main() {
	if err := os.WriteFile(filepath.Join("docs", "openapi.json"), daemon.OpenAPI(), 0o644); err != nil {
		log.Fatal(err)
	}
	folder := filepath.Join("docs", manual.Folder)
	if err := os.RemoveAll(folder); err != nil {
		log.Fatal(err)
	}
	if err := os.Mkdir(folder, 0o755); err != nil {
		log.Fatal(err)
	}
	pages := manual.Markdown(manual.Read(cli.Commands()))
	pages["sdk-coverage.md"] = managed.Coverage()
	for path, page := range pages {
		if err := os.WriteFile(filepath.Join("docs", path), []byte(page), 0o644); err != nil {
			log.Fatal(err)
		}
	}
}
