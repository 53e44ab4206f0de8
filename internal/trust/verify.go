// Package trust decides which kits may be used: where they may come from, and
// who must have signed them.
package trust

import (
	"context"
	"errors"
	"fmt"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/signature"
	"github.com/sbx/sbx/kit"
)

// The reasons for a refusal that package signature does not have.
var (
	ErrUnsigned    = errors.New("it is not signed")
	ErrLineEndings = errors.New("its line endings were converted after it was signed, as git does with core.autocrlf")
)

// Verify checks that one of signers signed source. That covers the parents and
// mixins that it names by a relative path; other members of its tree need a call
// of their own. The error does not name the kit, and may have a hint.
func Verify(ctx context.Context, source kit.Source, signers []signature.Trusted, options signature.Options) (signature.Result, error) {
	if len(source.Signatures) == 0 && !isArchived(source) {
		return signature.Result{}, ErrUnsigned
	}
	payload, err := source.SignedPayload()
	if err != nil {
		return signature.Result{}, err
	}
	refusal := ErrUnsigned
	for i, bundle := range source.Signatures {
		result, err := signature.Verify(ctx, bundle, payload, signers, options)
		if err == nil || ctx.Err() != nil {
			return result, err
		}
		if i == 0 || relevance(err) > relevance(refusal) {
			refusal = err
		}
	}
	if errors.Is(refusal, signature.ErrOtherContent) {
		refusal = explainOtherContent(ctx, source, refusal)
	}
	return signature.Result{}, refusal
}

func isArchived(source kit.Source) bool {
	return source.Origin.Kind == kit.OriginZIP || source.Origin.Kind == kit.OriginEmbedded
}

// relevance ranks the failures of a kit's signatures: anyone who can push may
// attach junk, which must not hide what is wrong with a trusted signer's.
func relevance(err error) int {
	switch {
	case errors.Is(err, signature.ErrMalformed):
		return 0
	case errors.Is(err, signature.ErrOtherContent):
		return 1
	case errors.Is(err, signature.ErrWrongKey), errors.Is(err, signature.ErrWrongIdentity):
		return 2
	}
	return 3
}

func explainOtherContent(ctx context.Context, source kit.Source, refusal error) error {
	if source.Origin.Kind == kit.OriginOCI {
		return hint.With(fmt.Errorf("its signature belongs to another kit: %w", refusal), "ask its author to sign it")
	}
	for _, payload := range source.LineEndingPayloads() {
		for _, bundle := range source.Signatures {
			// With no signer to accept, these two mean that the content is right.
			_, err := signature.Verify(ctx, bundle, payload, nil, signature.Options{})
			if errors.Is(err, signature.ErrWrongKey) || errors.Is(err, signature.ErrWrongIdentity) {
				return hint.With(ErrLineEndings, "clone it again with `git clone -c core.autocrlf=false`; "+
					"its author can prevent this with the line `* -text` in .gitattributes, and then signing again")
			}
		}
	}
	return hint.With(fmt.Errorf("a file was changed, added, removed or made executable after it was signed, or %s comes from another kit or another tool (%w)", kit.SignatureFile, refusal),
		"restore the kit's files, or have its author sign it again")
}
