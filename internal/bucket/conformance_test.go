package bucket_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"github.com/sbx/sbx/internal/bucket"
	"github.com/sbx/sbx/internal/bucket/buckettest"
)

var always bucket.Condition

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got %v, want %v", err, want)
	}
}

func keys(t *testing.T, b *bucket.Bucket, prefix string) (found []string) {
	t.Helper()
	for object, err := range b.List(t.Context(), prefix) {
		check(t, err)
		found = append(found, object.Key)
	}
	slices.Sort(found)
	return found
}

func TestFolder(t *testing.T) { conform(t, "file://"+t.TempDir()) }

func TestSeaweedFS(t *testing.T) {
	server := buckettest.S3(t)
	server.Setenv(t)
	location := server.NewBucket(t)
	server.Put(t, location, "é a-neighbour", "not below the prefix")
	t.Setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1") // the query wins
	t.Setenv("AWS_ENDPOINT_URL_S3", "")
	conform(t, location+"/é a?endpoint="+server.Endpoint)
	if got := server.Get(t, location, "é a/names/a b+c"); got != "names/a b+c" {
		t.Errorf("another client reads %q", got)
	}
}

func TestAnyBucket(t *testing.T) {
	location := os.Getenv("SBX_TEST_BUCKET")
	if location == "" {
		t.Skip("set SBX_TEST_BUCKET to the URL of an empty prefix, which is left with objects in it")
	}
	conform(t, location)
}

func conform(t *testing.T, location string) {
	b, ctx := buckettest.Open(t, location), t.Context()
	if found := keys(t, b, ""); found != nil {
		t.Fatalf("it already holds %q", found)
	}
	write := func(key, content string, only bucket.Condition) (bucket.Object, error) {
		return b.Write(ctx, key, strings.NewReader(content), only)
	}
	holds := func(t *testing.T, want bucket.Object, content string) {
		t.Helper()
		reader, read, err := b.Read(ctx, want.Key)
		check(t, err)
		defer reader.Close()
		got, err := io.ReadAll(reader)
		check(t, err)
		stat, err := b.Stat(ctx, want.Key)
		if string(got) != content || read != want || stat != want || want.Version == "" || want.Size != int64(len(content)) {
			t.Errorf("wrote %v, read %v with %.20q, and found %v (%v)", want, read, got, stat, err)
		}
	}
	large := strings.Repeat(rand.Text(), 17<<20/26) // more than one part

	t.Run("names", func(t *testing.T) {
		want := []string{"names/100%?#", "names/a b+c", "names/deep/er/x.attrs", "names/é"}
		for _, key := range want {
			object, err := write(key, key, always)
			check(t, err)
			holds(t, object, key)
		}
		if all, some := keys(t, b, "names/"), keys(t, b, "names/de"); !slices.Equal(all, want) || !slices.Equal(some, want[2:3]) {
			t.Errorf("listed %q and %q", all, some)
		}
		for range b.List(ctx, "") {
			break
		}
		if _, err := write("../out", "", always); err == nil {
			t.Error("wrote outside the prefix")
		}
	})
	t.Run("missing", func(t *testing.T) {
		_, err := b.Stat(ctx, "missing")
		wantError(t, err, fs.ErrNotExist)
		_, _, err = b.Read(ctx, "missing")
		wantError(t, err, fs.ErrNotExist)
		wantError(t, b.Delete(ctx, "missing", always), fs.ErrNotExist)
	})
	for name, content := range map[string]string{"empty": "", "small": "new", "large": large} {
		t.Run(name, func(t *testing.T) {
			first, err := write(name, "old", bucket.Condition{Absent: true})
			check(t, err)
			_, err = write(name, content, bucket.Condition{Absent: true})
			wantError(t, err, bucket.ErrChanged)
			_, err = b.Write(ctx, name, io.MultiReader(strings.NewReader(content), iotest.ErrReader(io.ErrUnexpectedEOF)), always)
			wantError(t, err, io.ErrUnexpectedEOF)
			holds(t, first, "old")

			stale := bucket.Condition{Version: first.Version}
			second, err := write(name, content, stale)
			check(t, err)
			_, err = write(name, "late", stale)
			wantError(t, err, bucket.ErrChanged)
			wantError(t, b.Delete(ctx, name, stale), bucket.ErrChanged)
			holds(t, second, content)

			cancelled, cancel := context.WithCancel(ctx)
			reader, _, err := b.Read(cancelled, name)
			check(t, err)
			cancel()
			_, err = io.Copy(io.Discard, reader)
			wantError(t, err, context.Canceled)
			reader.Close()

			check(t, b.Delete(ctx, name, bucket.Condition{Version: second.Version}))
			_, err = write(name, "late", bucket.Condition{Version: second.Version})
			wantError(t, err, bucket.ErrChanged)
		})
	}
	t.Run("one of many wins", func(t *testing.T) {
		var writers sync.WaitGroup
		var winners atomic.Int32
		for i := range 80 { // more than the helper takes at once
			writers.Go(func() {
				if i >= 3 {
					_, err := write(fmt.Sprint("beside/", i), "x", always)
					wantError(t, err, nil)
				} else if _, err := b.Write(ctx, "race", bytes.NewBufferString(fmt.Sprint(i)), bucket.Condition{Absent: true}); err == nil {
					winners.Add(1)
				} else {
					wantError(t, err, bucket.ErrChanged)
				}
			})
		}
		if writers.Wait(); winners.Load() != 1 {
			t.Errorf("%d won", winners.Load())
		}
	})
}
