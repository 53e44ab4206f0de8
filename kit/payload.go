package kit

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/opencontainers/go-digest"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/kit/internal/archive"
	"github.com/sbx/sbx/kit/internal/artifact"
	"github.com/sbx/sbx/spec"
)

// SignatureFile is the bundle beside the spec of a directory or git kit.
const SignatureFile = "kit.sig.bundle"

// ErrUnsignable is wrapped by the error of [Source.SignedPayload] for a ZIP,
// and for an embedded kit taken apart from what carries it.
var ErrUnsignable = errors.New("cannot be signed")

// SignedPayload returns the bytes that a signature of s must cover. It trusts
// nothing in s, and is the same whatever arguments s was loaded with.
//
// For a directory or git kit that is a list of paths, modes and digests, which
// docs/kit-packaging.md defines. For an OCI kit it is the manifest, and an
// error unless s is exactly what that manifest holds. Both cover the spec,
// files/, the build context, and the members that [Source.Members] calls Covered.
func (s Source) SignedPayload() ([]byte, error) {
	switch s.Origin.Kind {
	case OriginZIP:
		return nil, hint.With(fmt.Errorf("%q is a ZIP, and a ZIP %w", s.Reference, ErrUnsignable),
			"sign the kit's folder, or push it to a registry with: sbx kit push --sign")
	case OriginEmbedded:
		return nil, hint.With(fmt.Errorf("%q is packed inside another kit, and %w alone", s.Reference, ErrUnsignable), "sign the kit that carries it")
	}
	list, err := s.contentList(nil)
	if err != nil || s.Origin.Kind != OriginOCI {
		return list, err
	}
	if err := s.checkArtifact(list); err != nil {
		return nil, hint.With(fmt.Errorf("kit %q is not what its manifest holds: %w", s.Reference, err), "load the kit again")
	}
	return s.Artifact.Manifest, nil
}

// LineEndingPayloads returns what the payload of a directory or git kit would be
// with all its text files in LF, and in CRLF, less any that equals the true one.
// A signature over one of these means that git converted the checkout. That
// explains a failure, and must never count as success.
func (s Source) LineEndingPayloads() (payloads [][]byte) {
	if s.Origin.Kind != OriginDirectory && s.Origin.Kind != OriginGit {
		return nil
	}
	actual, err := s.contentList(nil)
	if err != nil {
		return nil
	}
	for _, ending := range []string{"\n", "\r\n"} {
		list, err := s.contentList(func(content []byte) []byte {
			if bytes.IndexByte(content, 0) >= 0 {
				return content
			}
			return bytes.ReplaceAll(bytes.ReplaceAll(content, []byte("\r\n"), []byte("\n")), []byte("\n"), []byte(ending))
		})
		if err == nil && !bytes.Equal(list, actual) {
			payloads = append(payloads, list)
		}
	}
	return payloads
}

// contentList is the canonical list. Convert, if set, changes each file first.
func (s Source) contentList(convert func([]byte) []byte) ([]byte, error) {
	if err := new(budget).spendTree(s); err != nil {
		return nil, err
	}
	l := lister{text: []byte("sbx-kit-content-v1\n"), convert: convert}
	if err := l.kit(s); err != nil {
		return nil, err
	}
	return l.text, nil
}

type lister struct {
	text    []byte
	convert func([]byte) []byte
}

func (l *lister) kit(s Source) error {
	outline, err := s.outline()
	if err != nil {
		return err
	}
	l.files([]File{{Path: s.SpecName, Mode: modePlain, Content: s.Spec}})
	l.files(s.Files)
	if s.Context != nil {
		l.text = fmt.Appendf(l.text, "context %s\n", s.Context.Dir)
		l.files(s.Context.Files)
	}
	for _, r := range s.relatives(outline) {
		if r.Covered {
			l.text = fmt.Appendf(l.text, "%s %s\n", r.role, r.Source.DeclaredAs)
			if err := l.kit(r.Source); err != nil {
				return err
			}
			l.text = append(l.text, "end\n"...)
		}
	}
	return nil
}

func (l *lister) files(files []File) {
	for _, file := range sortedByPath(files) {
		if l.convert != nil {
			file.Content = l.convert(file.Content)
		}
		l.text = fmt.Appendf(l.text, "%04o %x %s\n", file.Mode, sha256.Sum256(file.Content), file.Path)
	}
}

// outline returns the spec without its arguments, once s is known to hold all
// that the spec names by a fixed path, and no name that could forge a line.
func (s Source) outline() (*spec.Spec, error) {
	outline, problems := parseSpec(s, unbound)
	if problems = slices.Concat(problems, checkFiles(s), checkContextFiles(s)); problems.Invalid() {
		return nil, problems
	}
	refuse := func(field, format string, args ...any) (*spec.Spec, error) {
		return nil, spec.Problems{outline.ProblemAt(field, format, args...)}
	}
	if varies(outline.Kind) {
		return refuse("kind", "depends on an argument, so the kit cannot be packed or signed; write the kind out")
	}
	if sandbox := outline.Sandbox; sandbox != nil && sandbox.Build != nil && varies(sandbox.Build.Context+sandbox.Build.Dockerfile) {
		return refuse("sandbox.build", "an argument chooses the context or the Dockerfile, so the kit cannot be packed or signed; use it in build.target or build.args")
	}
	if problems := checkBuild(s, outline); problems.Invalid() {
		return nil, problems
	}
	if s.Context != nil && checkPath(s.Context.Dir) != "" {
		return refuse("sandbox.build.context", "%s", checkPath(s.Context.Dir))
	}
	stored := s.relatives(outline)
	for field, reference := range references(outline) {
		isStored := func(r relative) bool { return r.Covered && r.Source.DeclaredAs == reference }
		if isFixedPath(reference) && strings.ContainsFunc(reference, unicode.IsControl) {
			return refuse(field, "the path holds a control character; rename the folder")
		} else if isFixedPath(reference) && !slices.ContainsFunc(stored, isStored) {
			return refuse(field, "%.200q was not loaded with this kit; load the kit again", reference)
		}
	}
	return outline, nil
}

func (s Source) checkArtifact(list []byte) error {
	if s.Artifact == nil {
		return errors.New("the manifest is missing")
	}
	manifest := digest.FromBytes(s.Artifact.Manifest).String()
	for _, claim := range []string{s.Origin.Pinned, s.DeclaredAs, s.Reference} {
		if _, claimed, pinned := strings.Cut(claim, "@"); pinned && claimed != manifest {
			return errors.New("its reference names another digest")
		}
	}
	files, err := artifact.Unpack(s.Artifact.Manifest, s.Spec, s.Artifact.Layers)
	if err != nil {
		return err
	}
	return checkPacked(unwrapped(files), s.Reference, list)
}

// checkPacked reads files as Load would, and compares the result with list.
func checkPacked(files []archive.File, label string, list []byte) error {
	ctx, options := context.Background(), LoadOptions{CoveredOnly: true}
	kit, err := archiveCarrier(files, label, "").read(ctx, ".", label, Origin{}, options)
	if err == nil {
		err = new(follower).follow(ctx, &kit, nil, options)
	}
	if err != nil {
		return err
	}
	packed, err := kit.source.contentList(nil)
	if err == nil && !bytes.Equal(packed, list) {
		err = errors.New("the files differ")
	}
	return err
}
