package kit

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/kit/internal/gitfetch"
	"github.com/sbx/sbx/kit/internal/registry"
)

// IsRemote reports whether reference has the form of a git or registry reference.
func IsRemote(reference string) bool { return isGit(reference) || isOCI(reference) }

func isGit(reference string) bool { return strings.HasPrefix(reference, gitfetch.Prefix) }

// isOCI leaves out "a/b", which is more often a path that lacks its "./".
func isOCI(reference string) bool {
	first, rest, hasPath := strings.Cut(reference, "/")
	switch {
	case strings.HasPrefix(reference, registry.Prefix):
		return true
	case !hasPath || isPath(reference) || isGit(reference) || strings.Contains(reference, "://"):
		return false
	case strings.HasPrefix(first, "~") || strings.HasPrefix(first, ".") || strings.HasPrefix(first, "git@"):
		return false
	}
	return first == "localhost" || strings.ContainsAny(first, ".:") || strings.ContainsAny(rest, ":@")
}

func isRelative(reference string) bool { return isPath(reference) && !filepath.IsAbs(reference) }

// namesThisMachine reports whether reference is a path that starts outside any kit.
func namesThisMachine(reference string) bool {
	lower := strings.ToLower(reference)
	return filepath.IsAbs(reference) || strings.HasPrefix(lower, "file:") || strings.HasPrefix(lower, gitfetch.Prefix+"file:")
}

// Redact returns reference without the login that it may hold, even if it is
// malformed. Labels and errors from this package have been through it.
func Redact(reference string) string {
	if isPath(reference) || strings.HasPrefix(reference, "file:///") || !strings.ContainsAny(reference, "@?") {
		return reference
	}
	if parsed, err := gitfetch.Parse(reference); err == nil && isGit(reference) {
		return parsed.String()
	}
	scheme := ""
	if end := strings.Index(reference, "://"); end >= 0 && !strings.ContainsAny(reference[:end], ":@") {
		scheme, reference = reference[:end+len("://")], reference[end+len("://"):]
	}
	name := reference
	if at := strings.LastIndex(name, "@"); at >= 0 && strings.HasPrefix(name[at:], "@sha256:") {
		name = name[:at]
	}
	if at := strings.LastIndex(name, "@"); at >= 0 && name[:at] != "git" {
		reference = "***" + reference[at:]
	}
	if before, _, found := strings.Cut(reference, "?"); found {
		reference = before + "?***"
	}
	return scheme + reference
}

func parseGit(reference string) (gitfetch.Reference, error) {
	parsed, err := gitfetch.Parse(reference)
	if err != nil {
		return parsed, hint.With(fmt.Errorf("%.300q is not a git reference: %w", Redact(reference), err),
			"write it as 'git+https://example.com/team/kits.git#ref=v1&dir=tools', with the quotes")
	}
	return parsed, nil
}

func parseOCI(reference string) (registry.Reference, error) {
	parsed, err := registry.Parse(reference)
	if !isOCI(reference) || err != nil {
		refusal := fmt.Errorf("%.300q is not a registry reference", Redact(reference))
		if err != nil {
			refusal = fmt.Errorf("%w: %w", refusal, err)
		}
		return parsed, hint.With(refusal, "write it as registry.example.com/team/kit:1.0, or as team/kit:1.0 for Docker Hub")
	}
	return parsed, nil
}

// explainAddress is for what looks like an address, and is no reference.
func explainAddress(reference string) error {
	err := fmt.Errorf("%w: %.300q is not a built-in agent, a path, or a git or registry reference", ErrNotFound, Redact(reference))
	if strings.Contains(reference, "://") || strings.HasPrefix(reference, "git@") {
		return hint.With(err, "a git reference is git+https://HOST/PATH or git+ssh://git@HOST/PATH; download a ZIP and give its path")
	}
	return hint.With(err, "a path starts with ./ or /, and a kit on Docker Hub is NAMESPACE/KIT:TAG")
}
