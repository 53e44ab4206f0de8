package bucket

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/hint"
)

// queryKeys has, for each scheme, what a location may set. Only S3 takes an
// endpoint, since the others would send it a token that works anywhere.
var queryKeys = map[string][]string{
	"s3":     {"anonymous", "endpoint", "region", "use_path_style"},
	"gs":     {"anonymous"},
	"azblob": {"storage_account"},
	"file":   nil,
}

// Location is a folder in a bucket, or on this host. It holds no credential,
// and can be compared with ==.
type Location struct{ scheme, name, path, query string }

// IsLocation reports whether text has a scheme that [Parse] knows.
func IsLocation(text string) bool {
	scheme, _, found := strings.Cut(text, "://")
	_, known := queryKeys[scheme]
	return found && known
}

// Parse reads a URL. Its errors repeat no part that could be a credential.
func Parse(text string) (Location, error) {
	if !IsLocation(text) {
		return Location{}, hint.With(errors.New("that is not a storage location"), "write s3://BUCKET/PREFIX, gs://BUCKET/PREFIX, azblob://CONTAINER/PREFIX or file:///FOLDER")
	}
	scheme, rest, _ := strings.Cut(text, "://")
	rest, query, _ := strings.Cut(rest, "?")
	name, folder, _ := strings.Cut(rest, "/")
	// A secret key may hold a slash, so the @ can lie beyond the first.
	if strings.Contains(name, "@") || strings.Contains(name, ":") && strings.Contains(rest, "@") {
		return Location{}, errCredential
	}
	// What does not unescape, such as 100%, is meant as it stands.
	if unescaped, err := url.PathUnescape(folder); err == nil {
		folder = unescaped
	}
	l := Location{scheme: scheme, name: name, path: strings.TrimSuffix(folder, "/")}
	switch {
	case scheme == "file" && (name != "" && name != "localhost" || folder == "" || strings.Contains(folder, "\x00")):
		return Location{}, hint.With(errors.New("a file:// location needs an absolute path"), "write it with three slashes, as file:///home/me/folder")
	case scheme == "file":
		l.name, l.path = "", path.Clean("/" + folder)[1:]
	case !isName(name):
		return Location{}, hint.With(fmt.Errorf("the %s:// location has no valid bucket name", scheme), "write %s://BUCKET/PREFIX; an S3 server's address goes in ?endpoint=URL", scheme)
	case l.path != "":
		if err := CheckKey(l.path); err != nil {
			return Location{}, hint.With(fmt.Errorf("the prefix in %s://%s cannot be used: %w", scheme, name, err), "write it as folder/subfolder")
		}
	}
	var err error
	if l.query, err = parseQuery(scheme, query); err != nil {
		return Location{}, err
	}
	return l, nil
}

var errCredential = hint.With(errors.New("a storage location must not hold a credential"),
	"take it out, and give it as the provider's own tools expect, such as in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")

func parseQuery(scheme, query string) (string, error) {
	allowed := queryKeys[scheme]
	values, err := url.ParseQuery(query)
	if err != nil || slices.ContainsFunc(slices.Collect(maps.Keys(values)), func(key string) bool { return !slices.Contains(allowed, key) }) {
		if scheme == "file" {
			return "", hint.With(errors.New("a file:// location takes no query"), "write a ? in its path as %%3F")
		}
		return "", hint.With(fmt.Errorf("the query of the %s:// location may set only: %s", scheme, strings.Join(allowed, ", ")), "take out the rest; credentials come from the environment")
	}
	for _, key := range allowed {
		if !values.Has(key) {
			continue
		}
		value := values.Get(key)
		valid, want := isName(value), "a plain name"
		switch key {
		case "anonymous", "use_path_style":
			valid, want = value == "true" || value == "false", "true or false"
		case "endpoint":
			if strings.ContainsAny(value, "@?#") {
				return "", errCredential
			}
			server, err := url.Parse(value)
			valid, want = err == nil && server.Host != "" && (server.Scheme == "http" || server.Scheme == "https"), "an http:// or https:// URL"
			valid = valid && !strings.ContainsFunc(value, func(r rune) bool { return r <= ' ' || r > '~' })
		}
		if !valid || len(values[key]) > 1 {
			return "", hint.With(fmt.Errorf("the %s in the %s:// location is not valid", key, scheme), "give it once, as %s", want)
		}
	}
	return strings.NewReplacer("%3A", ":", "%2F", "/").Replace(values.Encode()), nil
}

func isName(text string) bool {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	return text != "" && len(text) <= 255 && strings.Contains(plain, text[:1]) && strings.Trim(text, plain+"._-") == ""
}

// String is safe to print and to store, and parses back.
func (l Location) String() string {
	shown := url.URL{Scheme: l.scheme, Host: l.name, RawQuery: l.query}
	if l.path != "" || l.scheme == "file" {
		shown.Path = "/" + l.path
	}
	if l.scheme == "file" && l.path == "" {
		return "file:////" // file:/// alone is taken for a forgotten path
	}
	return shown.String()
}

// Scheme is s3, gs, azblob or file.
func (l Location) Scheme() string { return l.scheme }

// Name is the bucket's or container's, and "" for a file:// location.
func (l Location) Name() string { return l.name }

// Prefix starts every key in the bucket. It is empty or ends in a slash.
func (l Location) Prefix() string {
	if l.scheme == "file" || l.path == "" {
		return ""
	}
	return l.path + "/"
}

// Folder is the host path of a file:// location, and else "".
func (l Location) Folder() string {
	if l.scheme != "file" {
		return ""
	}
	return "/" + l.path
}

// Endpoint is the custom server that the URL names, or "".
func (l Location) Endpoint() string { return l.Option("endpoint") }

// Option returns a value from the URL's query, or "".
func (l Location) Option(key string) string {
	values, _ := url.ParseQuery(l.query)
	return values.Get(key)
}
