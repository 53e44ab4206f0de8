package kit

import "slices"

// The kinds of [Origin].
const (
	OriginBuiltin   = "builtin"
	OriginDirectory = "directory"
	OriginZIP       = "zip"
	OriginGit       = "git"
	OriginOCI       = "oci"
	// OriginEmbedded is a parent or mixin that came inside the ZIP or the OCI
	// artifact of the kit that names it.
	OriginEmbedded = "embedded"
)

// Origin says where a kit came from. [Load] sets it truly; in a Source from
// anywhere else it is only a claim.
type Origin struct {
	Kind string `json:"kind"`
	// Location is for matching by prefix. For a registry or a git server it is
	// HOST[:PORT]/PATH, such as docker.io/team/kit, with the host in lower case
	// and no scheme, user, default port, ".git", tag or dir. For a directory, a
	// ZIP or a git+file repository it is an absolute path, and for a built-in
	// kit its name. An embedded kit has the Location of what carries it.
	Location string `json:"location"`
	// Pinned is a reference to exactly these bytes, with the commit or the
	// manifest's digest. Only git and OCI kits have one. [LoadOptions.Admit]
	// sees it only if the reference was pinned already.
	Pinned string `json:"pinned,omitempty"`
}

// Artifact is what proves that a kit is the content of an OCI manifest.
type Artifact struct {
	Manifest []byte `json:"manifest"`
	// Layers are those of the manifest that sbx reads, in the manifest's order.
	Layers [][]byte `json:"layers"`
}

// IsBuiltin reports whether the bytes of s are those of a built-in kit,
// whatever its Reference and Origin say.
func (s Source) IsBuiltin() bool {
	if s.Parent != nil || len(s.Mixins) > 0 {
		return false
	}
	digest := s.OwnDigest()
	return slices.ContainsFunc(Builtins(), func(name string) bool { return isBuiltin(name, digest) })
}

// OriginOf returns what the form of a reference says, with no I/O. Only a valid
// git or registry reference gives a Location, and what is no reference gives no Kind.
func OriginOf(reference string) Origin {
	switch {
	case slices.Contains(Builtins(), reference):
		return Origin{Kind: OriginBuiltin}
	case isGit(reference):
		if parsed, err := parseGit(reference); err == nil {
			return Origin{Kind: OriginGit, Location: parsed.Location(), Pinned: when(parsed.IsPinned(), parsed.String())}
		}
		return Origin{Kind: OriginGit}
	case isOCI(reference):
		if parsed, err := parseOCI(reference); err == nil {
			return Origin{Kind: OriginOCI, Location: parsed.Location(), Pinned: when(parsed.Digest != "", parsed.At(parsed.Digest).String())}
		}
		return Origin{Kind: OriginOCI}
	case isZIP(reference):
		return Origin{Kind: OriginZIP}
	case isPath(reference) || namesThisMachine(reference):
		return Origin{Kind: OriginDirectory}
	}
	return Origin{}
}
