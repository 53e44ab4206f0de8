package safegit

import (
	"errors"
	"net/netip"
	"net/url"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/sbx/sbx/internal/hint"
)

// CheckURL reports whether [Clone] takes an address: https, ssh, the scp-like
// form, file, an absolute path, or http to this machine. The error quotes none
// of it, since it may hold a login.
func CheckURL(address string) error {
	malformed := hint.With(errors.New("this is not the address of a repository"),
		"write https://HOST/PATH, ssh://HOST/PATH, USER@HOST:PATH, file:///PATH or ./PATH")
	login := hint.With(errors.New("the address holds a password or token, which would reach the sandbox"),
		"take it out; git on this machine signs in with your credential helper or SSH key")
	before, after, hasColon := strings.Cut(address, ":")
	switch {
	case strings.HasPrefix(address, "-"), strings.ContainsFunc(address, unicode.IsControl):
		return malformed
	case filepath.IsAbs(address):
		return nil
	case !hasColon, after == "", strings.Contains(before, "/"):
		return malformed
	case strings.HasPrefix(after, ":") && !strings.Contains(before, "["):
		return hint.With(errors.New("a remote helper would run a program on this machine"), "%s", hint.Of(malformed))
	case !strings.HasPrefix(after, "//"):
		if folder, _, _ := strings.Cut(after, "/"); strings.Contains(folder, "@") {
			return login
		}
		if host := before[strings.LastIndex(before, "@")+1:]; host == "" || host[0] == '-' || after[0] == '-' {
			return malformed
		}
		return nil
	}
	parsed, err := url.Parse(address)
	if err != nil {
		return malformed
	}
	user, host := parsed.User.Username(), parsed.Hostname()
	_, hasPassword := parsed.User.Password()
	switch {
	case hasPassword, parsed.RawQuery != "", before != "ssh" && len(user) >= shortestToken:
		return login
	case strings.Contains(address, "#"):
		return hint.With(errors.New("the address has a # part"), "remove it, and name the branch, tag or commit with ref")
	case before == "file" && parsed.Host == "" && parsed.Path != "":
		return nil
	case host == "", strings.HasPrefix(host, "-"), strings.HasPrefix(user, "-"):
		return malformed
	case before == "https", before == "ssh", before == "http" && isLoopback(host):
		return nil
	case before == "http", before == "git":
		return hint.With(errors.New("anyone on the way could change what comes over "+before+"://"), "use https:// or ssh://")
	}
	return malformed
}

func isLoopback(host string) bool {
	address, _ := netip.ParseAddr(host)
	return host == "localhost" || address.IsLoopback()
}

// CheckRef reports whether ref is empty, or could be a branch, a tag or a commit.
func CheckRef(ref string) error {
	if strings.HasPrefix(ref, "-") || strings.Contains(ref, "..") || strings.Contains(ref, "@{") ||
		strings.ContainsAny(ref, ` ~^:?*[\`) || strings.ContainsFunc(ref, unicode.IsControl) {
		return hint.With(errors.New("this is not the name of a branch, tag or commit"), "write one such as main or v1.2, or a commit's whole ID")
	}
	return nil
}

// IsCommit reports whether text is a whole commit ID, in lower case.
func IsCommit(text string) bool {
	return (len(text) == 40 || len(text) == 64) && strings.Trim(text, "0123456789abcdef") == ""
}
