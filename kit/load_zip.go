package kit

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/kit/internal/archive"
)

func isZIP(name string) bool { return strings.EqualFold(path.Ext(name), ".zip") }

func loadZIP(ctx context.Context, file string, options LoadOptions) (loaded, error) {
	origin := Origin{Kind: OriginZIP, Location: file}
	if err := options.admit(origin); err != nil {
		return loaded{}, err
	}
	direct, err := filepath.EvalSymlinks(file)
	if err != nil {
		return loaded{}, unreadableKit(err)
	}
	root, err := os.OpenRoot(filepath.Dir(direct))
	if err != nil {
		return loaded{}, unreadableKit(err)
	}
	defer func() { _ = root.Close() }()
	data, _, err := diskFolder{root}.Read(filepath.Base(direct), archive.MaxPackedBytes)
	if errors.Is(err, errTooLarge) {
		return loaded{}, refusedZIP(file, fmt.Errorf("it is larger than %d MiB", archive.MaxPackedBytes>>20))
	} else if err != nil {
		return loaded{}, unreadableKit(fmt.Errorf("%q: %w", file, err))
	}
	return readZIP(ctx, data, file, origin, options)
}

func readZIP(ctx context.Context, data []byte, label string, origin Origin, options LoadOptions) (loaded, error) {
	files, err := archive.ReadZIP(data)
	if err != nil {
		return loaded{}, refusedZIP(label, err)
	}
	return archiveCarrier(unwrapped(files), label, origin.Location).read(ctx, ".", label, origin, options)
}

func refusedZIP(label string, err error) error {
	return hint.With(fmt.Errorf("cannot use %q: %w", label, err), "download it again, or make it anew with: sbx kit pack DIR")
}

// unwrapped drops the folders that wrap all of files, which are sorted.
func unwrapped(files []archive.File) []archive.File {
	for len(files) > 0 {
		top, _, nested := strings.Cut(files[0].Path, "/")
		if !nested || !strings.HasPrefix(files[len(files)-1].Path, top+"/") {
			break
		}
		for i := range files {
			files[i].Path = files[i].Path[len(top)+1:]
		}
	}
	return files
}
