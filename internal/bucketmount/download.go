package bucketmount

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sbx/sbx/internal/bucket"
	"github.com/sbx/sbx/internal/hint"
)

// maxAhead is the largest object that is read before its turn. A larger one
// would have to wait half read, and its server might hang up.
const maxAhead = 1 << 20

// Download writes a bucket's objects as an archive for filecopy.Unpack, and
// returns their baseline. It writes nothing if a name is unusable, and after
// any other error the archive is one that Unpack refuses. progress counts bytes.
func Download(ctx context.Context, b *bucket.Bucket, archive io.Writer, progress func(done, total int64)) ([]File, error) {
	contents, err := list(ctx, b)
	if err != nil {
		return nil, err
	}
	writer, now := tar.NewWriter(archive), time.Now().Truncate(time.Second)
	for _, folder := range append([]string{"."}, slices.Sorted(maps.Keys(contents.folders))...) {
		if err := writer.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: folder, Mode: 0o755, ModTime: now}); err != nil {
			return nil, err
		}
	}
	moved := &meter{report: progress}
	for _, size := range contents.files {
		moved.total += size
	}
	ctx, cancel := context.WithCancel(ctx)
	var reading sync.WaitGroup
	defer reading.Wait()
	defer cancel()

	names := slices.Sorted(maps.Keys(contents.files))
	baseline := make([]File, 0, len(names))
	var queue []func() (fetched, error)
	for i, name := range names {
		for _, next := range names[i+len(queue) : min(i+atOnce, len(names))] {
			small := contents.files[next] <= maxAhead
			get := sync.OnceValues(func() (fetched, error) { return fetch(ctx, b, next, small) })
			if queue = append(queue, get); small {
				reading.Go(func() { _, _ = get() })
			}
		}
		object, err := queue[0]()
		if err != nil {
			return nil, err
		}
		queue = queue[1:]
		file := File{Path: name, Size: object.Size, Version: object.Version}
		if err = writer.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: name, Size: file.Size, Mode: 0o644, ModTime: now}); err == nil {
			file.SHA256, err = copyHashed(io.MultiWriter(writer, moved), object.content)
		}
		if _ = object.content.Close(); err != nil {
			return nil, err
		}
		baseline = append(baseline, file)
	}
	return baseline, writer.Close()
}

type fetched struct {
	bucket.Object
	content io.ReadCloser
}

func fetch(ctx context.Context, b *bucket.Bucket, key string, whole bool) (fetched, error) {
	content, object, err := b.Read(ctx, key)
	if err != nil || !whole {
		return fetched{object, content}, err
	}
	defer content.Close()
	if object.Size > maxAhead {
		return fetched{}, hint.With(fmt.Errorf("%q in %s changed during the copy", key, b.Location()), "try again")
	}
	data, err := io.ReadAll(content)
	return fetched{object, io.NopCloser(bytes.NewReader(data))}, err
}

// tree is a listing that can be laid out as files and folders.
type tree struct {
	files   map[string]int64
	folders map[string]bool
}

func list(ctx context.Context, b *bucket.Bucket) (tree, error) {
	t, listed := tree{map[string]int64{}, map[string]bool{}}, 0
	refuse := func(key string, why any) error {
		return hint.With(fmt.Errorf("%s cannot be mounted, because of the object %.200q: %v", b.Location(), key, why), "rename or delete that object, or mount a prefix without it")
	}
	for object, err := range b.List(ctx, "") {
		if err != nil {
			return t, err
		}
		name, isMarker := strings.CutSuffix(object.Key, "/")
		if err := checkName(name); err != nil {
			return t, refuse(object.Key, err)
		} else if isMarker && object.Size > 0 {
			return t, refuse(object.Key, "it is named like a folder, but has content")
		} else if !isMarker {
			t.files[name] = object.Size
		}
		for folder := path.Dir(object.Key); folder != "." && !t.folders[folder]; folder = path.Dir(folder) {
			t.folders[folder] = true
		}
		if listed++; max(len(t.files), len(t.folders), listed/2) > MaxObjects {
			return t, hint.With(fmt.Errorf("%s has more than the limit of %d objects or folders", b.Location(), MaxObjects), "mount a longer prefix")
		}
	}
	for name := range t.files {
		if t.folders[name] {
			return t, refuse(name, "it is both a file and a folder")
		}
	}
	return t, nil
}
