// Command share writes the man pages and the shells' completions into a
// folder, laid out as in /usr/local/share, for `make install` and `make dist`.
package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"flag"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/sbx/sbx/internal/cli"
	"github.com/sbx/sbx/internal/manual"
)

func main() {
	folder := flag.String("o", "bin/share", "the folder to write into")
	date := flag.String("date", "", "the man pages' date, as YYYY-MM-DD (default today)")
	flag.Parse()
	if *date == "" {
		*date = time.Now().Format(time.DateOnly)
	}
	if err := write(*folder, *date); err != nil {
		log.Fatal(err)
	}
}

func write(folder, date string) error {
	root := cli.Commands()
	var bash, zsh, fish bytes.Buffer
	if err := errors.Join(root.GenBashCompletionV2(&bash, true), root.GenZshCompletion(&zsh), root.GenFishCompletion(&fish, true)); err != nil {
		return err
	}
	files := map[string]*bytes.Buffer{
		"bash-completion/completions/sbx":    &bash,
		"zsh/site-functions/_sbx":            &zsh,
		"fish/vendor_completions.d/sbx.fish": &fish,
	}
	for name, page := range manual.Man(manual.Read(root), date) {
		var packed bytes.Buffer
		packer := gzip.NewWriter(&packed)
		_, err := packer.Write([]byte(page))
		if err := errors.Join(err, packer.Close()); err != nil {
			return err
		}
		files["man/man1/"+name+".gz"] = &packed
	}
	for path, content := range files {
		path = filepath.Join(folder, path)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, content.Bytes(), 0o644); err != nil {
			return err
		}
	}
	return nil
}
