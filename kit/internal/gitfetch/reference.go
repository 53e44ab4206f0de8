// Package gitfetch reads one commit of a git repository, with no checkout.
// go-git speaks the protocol and reads the objects; none of its globals is used.
package gitfetch

import (
	"errors"
	"io/fs"
	"net/url"
	"path"
	"strings"
	"unicode"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/sbx/sbx/kit/internal/transfer"
)

// Prefix starts every git reference.
const Prefix = "git+"

// Reference is a parsed git+SCHEME://HOST/PATH#ref=REF&dir=DIR.
type Reference struct {
	// Ref is a branch, a tag, a commit, or "" for the default branch.
	Ref string
	// Dir is clean and relative. It is "." for the top of the repository.
	Dir string
	// address holds no credentials but an SSH user's name.
	address url.URL
	login   *url.Userinfo
}

// Parse returns errors that quote no part of text that may be a credential.
func Parse(text string) (Reference, error) {
	text, fragment, _ := strings.Cut(strings.TrimPrefix(text, Prefix), "#")
	address, err := url.Parse(text)
	if err != nil || address.Opaque != "" {
		return Reference{}, errors.New("it is not a URL; after the host comes a slash, and a password must be URL-encoded")
	}
	r := Reference{address: url.URL{Scheme: address.Scheme, Host: strings.ToLower(address.Host), Path: strings.TrimSuffix(address.Path, "/")}}
	switch address.Scheme {
	case "https":
		r.login, r.address.Host = address.User, strings.TrimSuffix(r.address.Host, ":443")
	case "http":
		if r.login = address.User; !transfer.IsLoopback(r.address.Hostname()) {
			return Reference{}, errors.New("git+http is only for this machine, since anyone on the way could change the kit; use git+https")
		}
	case "ssh":
		if name := address.User.Username(); name != "" {
			r.address.User = url.User(name)
		}
	case "file":
		if r.address.Host != "" && r.address.Host != "localhost" {
			return Reference{}, errors.New("git+file takes an absolute path, after three slashes")
		}
		r.address.Host = ""
	default:
		return Reference{}, errors.New("the schemes are git+https, git+ssh and git+file")
	}
	if err := r.checkAddress(address.RawQuery); err != nil {
		return Reference{}, err
	}
	return r, r.parseFragment(fragment)
}

func (r Reference) checkAddress(query string) error {
	const nameCharacters = "abcdefghijklmnopqrstuvwxyz0123456789.-_"
	isName := func(name, more string) bool {
		return !strings.HasPrefix(name, "-") && strings.Trim(strings.ToLower(name), nameCharacters+more) == ""
	}
	remote, inside := r.address.Scheme != "file", strings.TrimPrefix(r.address.Path, "/")
	switch host := r.address.Hostname(); {
	case remote && (host == "" || !isName(host, ":")):
		return errors.New("it names no valid host")
	case !isName(r.address.User.Username(), "@+"):
		return errors.New("its user name is not valid")
	case query != "":
		return errors.New("ref and dir come after #, not after ?")
	case remote && strings.Contains(inside, "@"):
		return errors.New("its path holds an @; a password must be URL-encoded")
	case inside == "." || !fs.ValidPath(inside) || strings.ContainsFunc(inside, unicode.IsControl) || (remote && strings.ContainsAny(inside, `\%;`)):
		// A server would resolve these, and so leave a trusted prefix.
		return errors.New(`it needs the repository's plain path, with no "..", "." or empty part`)
	}
	return nil
}

func (r *Reference) parseFragment(fragment string) error {
	// A tag such as v1+build has a plus, and none has a space.
	values, err := url.ParseQuery(strings.ReplaceAll(fragment, "+", "%2B"))
	if err != nil {
		return errors.New("what follows # is not URL-encoded")
	}
	for key, given := range values {
		if (key != "ref" && key != "dir") || len(given) > 1 {
			return errors.New("after # come only ref=REF and dir=DIR, once each")
		}
	}
	r.Ref, r.Dir = values.Get("ref"), path.Clean(strings.TrimLeft(values.Get("dir"), "/"))
	if !fs.ValidPath(r.Dir) || strings.ContainsFunc(r.Ref+r.Dir, unicode.IsControl) {
		return errors.New("dir must stay inside the repository, and neither it nor ref may hold a control character")
	}
	if r.IsPinned() {
		r.Ref = strings.ToLower(r.Ref)
	}
	return nil
}

// IsPinned reports whether Ref is a whole commit ID.
func (r Reference) IsPinned() bool { return plumbing.IsHash(r.Ref) }

// IsLocal reports whether the repository is named by a path of this machine.
func (r Reference) IsLocal() bool { return r.address.Scheme == "file" }

// Location is HOST/PATH with no ".git", or a local repository's path.
func (r Reference) Location() string {
	if r.IsLocal() {
		return r.address.Path
	}
	host := r.address.Host
	if r.address.Scheme == "ssh" {
		host = strings.TrimSuffix(host, ":22")
	}
	return host + strings.TrimSuffix(r.address.Path, ".git")
}

// String is a reference that Parse takes. It holds no credentials.
func (r Reference) String() string {
	escape := strings.NewReplacer("%2F", "/", "+", "%20")
	var keys []string
	if r.Ref != "" {
		keys = append(keys, "ref="+escape.Replace(url.QueryEscape(r.Ref)))
	}
	if r.Dir != "." {
		keys = append(keys, "dir="+escape.Replace(url.QueryEscape(r.Dir)))
	}
	return strings.TrimSuffix(Prefix+r.address.String()+"#"+strings.Join(keys, "&"), "#")
}
