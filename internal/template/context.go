package template

import (
	"archive/tar"
	"bytes"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sbx/sbx/kit"
)

// buildContext packs a build's files, with a Dockerfile in place of the kit's.
// The same files give the same bytes.
func buildContext(build *kit.Build, dockerfile string) ([]byte, error) {
	files := slices.Clone(build.Files)
	slices.SortFunc(files, func(a, b kit.File) int { return strings.Compare(a.Path, b.Path) })
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for _, file := range files {
		if file.Path == build.Dockerfile {
			file.Content = []byte(dockerfile)
		}
		err := writer.WriteHeader(&tar.Header{Name: file.Path, Mode: int64(file.Mode), Size: int64(len(file.Content)), ModTime: time.Unix(0, 0)})
		if err == nil {
			_, err = writer.Write(file.Content)
		}
		if err != nil {
			return nil, fmt.Errorf("pack %q: %w", file.Path, err)
		}
	}
	err := writer.Close()
	return archive.Bytes(), err
}

func fileContent(build *kit.Build, path string) (content []byte, found bool) {
	if i := slices.IndexFunc(build.Files, func(file kit.File) bool { return file.Path == path }); i >= 0 {
		return build.Files[i].Content, true
	}
	return nil, false
}
