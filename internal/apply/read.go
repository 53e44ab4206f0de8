package apply

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/atomicfile"
	"github.com/sbx/sbx/internal/hint"
)

// Read parses files, and those in folders, in the order in which they apply. It
// reports every file's faults, and names the files in folders that are something else.
func Read(paths []string) (documents []*Document, skipped []string, err error) {
	var faults []error
	var seen []fs.FileInfo
	for _, path := range paths {
		files, inFolder, err := filesAt(path)
		faults = append(faults, err)
		for _, file := range files {
			info, err := os.Stat(file)
			if err == nil && slices.ContainsFunc(seen, func(other fs.FileInfo) bool { return os.SameFile(info, other) }) {
				continue
			}
			seen = append(seen, info)
			switch d, err := readFile(file); {
			case inFolder && errors.Is(err, errForeign):
				skipped = append(skipped, file)
			case err != nil:
				faults = append(faults, err)
			default:
				if other := findDocument(documents, d.Kind, d.Name); other != nil {
					faults = append(faults, d.Fault("name", fmt.Errorf("%s also describes the %s %s; rename one", other.File, d.Kind, d.Name)))
				}
				documents = append(documents, d)
			}
		}
	}
	slices.SortStableFunc(documents, func(a, b *Document) int { return slices.Index(kinds(), a.Kind) - slices.Index(kinds(), b.Kind) })
	if err = errors.Join(faults...); err == nil && len(documents) == 0 {
		err = hint.With(errors.New("found no agent, environment or deployment to apply"), "`sbx init` writes a set to start from")
	}
	return documents, skipped, err
}

func readFile(file string) (*Document, error) {
	data, err := atomicfile.Read(file)
	if err != nil {
		return nil, err
	}
	return Parse(file, data)
}

func findDocument(documents []*Document, kind, name string) *Document {
	for _, d := range documents {
		if d.Kind == kind && d.Name == name {
			return d
		}
	}
	return nil
}

// filesAt goes only into the subfolders that are named for a kind, since others may hold anything.
func filesAt(path string) (files []string, isFolder bool, err error) {
	if info, err := os.Stat(path); err != nil {
		return nil, false, err
	} else if !info.IsDir() {
		return []string{path}, false, nil
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		name := filepath.Join(path, entry.Name())
		switch kind, plural := strings.CutSuffix(entry.Name(), "s"); {
		case entry.IsDir() && plural && slices.Contains(kinds(), kind):
			below, _, belowErr := filesAt(name)
			files, err = append(files, below...), errors.Join(err, belowErr)
		case !entry.IsDir() && entry.Name()[0] != '.' && slices.Contains([]string{".md", ".yaml", ".yml"}, strings.ToLower(filepath.Ext(name))):
			files = append(files, name)
		}
	}
	return files, true, err
}
