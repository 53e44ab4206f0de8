package bucket

import (
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/hint"
)

var accepted = map[string]string{
	"s3://b/": "s3://b", "gs://b/é a/": "gs://b/%C3%A9%20a", "azblob://c/p?storage_account=me": "azblob://c/p?storage_account=me",
	"s3://b/p?region=auto&endpoint=http://127.0.0.1:9": "s3://b/p?endpoint=http://127.0.0.1:9&region=auto",
	"file:///é a/../b#/":                               "file:///b%23", "file://localhost/%C3%A9%20a": "file:///%C3%A9%20a", "file:///100%": "file:///100%25",
}

var refused = []string{
	"", "b/p", "https://me:hunter2@b", "s3://", "s3://me:hunter2@b", "s3://me:hunter2/x@b", "s3://me:hunter2?x@b", "s3://b:9", "s3://b/../c", "s3://b//c", "s3://b/%00",
	"s3://b?secret=hunter2", "azblob://c?hunter2", "s3://b?endpoint=http://me:hunter2@h", "s3://b?endpoint=hunter2", "s3://b?region=a/hunter2",
	"s3://b?region=a&region=b", "gs://b?endpoint=http://h", "file://relative/p", "file://", "file:///", "file:///a?b",
}

func TestParse(t *testing.T) {
	for text, want := range accepted {
		if got, err := Parse(text); err != nil || got.String() != want {
			t.Errorf("%s gave %s (%v), want %s", text, got, err, want)
		}
	}
	for _, text := range refused {
		if _, err := Parse(text); hint.Of(err) == "" || strings.Contains(err.Error()+hint.Of(err), "hunter2") {
			t.Errorf("%s gave %v", text, err)
		}
	}
}

func FuzzLocationsParseBack(f *testing.F) {
	for text := range accepted {
		f.Add(text)
	}
	for _, text := range append(refused, "file:///.", "file:///%2541") {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if first, err := Parse(text); err == nil {
			if again, err := Parse(first.String()); again != first || strings.ContainsFunc(first.String(), func(r rune) bool { return r <= ' ' || r > '~' }) {
				t.Errorf("%q became %q, then %q (%v)", text, first, again, err)
			}
		}
	})
}

func FuzzKeysStayBelowTheirFolder(f *testing.F) {
	for _, key := range []string{"a/b", "", ".", "..", "a/../..", "/a", "a/", "a//b", "a\x00", "..a"} {
		f.Add(key)
	}
	f.Fuzz(func(t *testing.T, key string) {
		if CheckKey(key) == nil && (!filepath.IsLocal(key) || path.Clean(key) != key || key == "." || strings.Contains(key, "\x00")) {
			t.Errorf("%q passed", key)
		}
	})
}
