package trust

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/signature"
	"github.com/sbx/sbx/kit"
)

// Policy is the kit.* settings at work. Its refusals wrap [ErrRefused].
type Policy struct {
	Settings *settings.Settings
	// Service is called only when there is a signature to verify.
	Service func() (signature.Service, error)
}

// Admit refuses a place that kits may not come from. It suits [kit.LoadOptions].
// It goes by the location alone: an embedded kit has its carrier's, and a
// git+file repository's is a path.
func (p Policy) Admit(origin kit.Origin) error {
	if isLocal(origin) {
		if p.Settings.Bool(settings.KitAllowLocalKits) {
			return nil
		}
		return refuse(fmt.Errorf("%s is a local kit, and the setting %s is false", origin.Location, settings.KitAllowLocalKits),
			p.change("to allow local kits", settings.KitAllowLocalKits, true))
	}
	allowed := p.Settings.Strings(settings.KitAllowedSources)
	if slices.ContainsFunc(allowed, func(prefix string) bool { return allows(prefix, origin.Location) }) {
		return nil
	}
	return refuse(fmt.Errorf("kits from %s are not allowed by the setting %s, which is %s", origin.Location, settings.KitAllowedSources, asJSON(allowed)),
		p.change("if you trust that source", settings.KitAllowedSources, append(allowed, origin.Location)))
}

// isLocal also holds for a kit that does not say which server it came from.
func isLocal(origin kit.Origin) bool {
	fetched := origin.Kind == kit.OriginGit || origin.Kind == kit.OriginOCI || origin.Kind == kit.OriginEmbedded
	return !fetched || origin.Location == "" || filepath.IsAbs(origin.Location)
}

// allows matches on whole path segments.
func allows(prefix, location string) bool {
	if prefix == "*" {
		return true
	}
	if _, rest, found := strings.Cut(prefix, "://"); found {
		prefix = rest
	}
	host, path, _ := strings.Cut(prefix, "/")
	host = strings.ToLower(host[strings.LastIndex(host, "@")+1:])
	prefix = strings.TrimSuffix(strings.TrimRight(host+"/"+path, "/"), ".git")
	// A server may resolve these to a place outside the prefix.
	climbs := strings.Contains(location+"/", "/../") || strings.ContainsAny(location, `\;%`)
	return location == prefix || !climbs && strings.HasPrefix(location, prefix+"/")
}

// Check applies the whole policy to sources, their parents and their mixins.
// Signatures are verified from the bytes; origins are taken at their word, but
// must be what the spec that names the kit asks for.
func (p Policy) Check(ctx context.Context, sources ...kit.Source) error {
	for _, source := range sources {
		members, err := source.Members()
		if err != nil {
			return err
		}
		for i, member := range members {
			if err := p.checkMember(ctx, member, i > 0); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p Policy) checkMember(ctx context.Context, member kit.Member, declared bool) error {
	source := member.Source
	if declared {
		if err := checkDeclared(source); err != nil {
			return err
		}
	} else if source.IsBuiltin() { // no spec's built-in parent is stored, so a stored one is a stand-in or a copy
		return nil
	}
	origin := source.Origin
	if origin.Location == "" {
		origin = kit.Origin{Location: source.Reference}
	}
	if err := p.Admit(origin); err != nil {
		return err
	}
	if member.Covered || !p.Settings.Bool(settings.KitRequireSignature) {
		return nil
	}
	if _, err := p.verify(ctx, source); err != nil && ctx.Err() == nil {
		return p.refuseSignature(source, err)
	}
	return ctx.Err()
}

// checkDeclared keeps one kit, however well signed, from standing in for the
// parent or mixin that a spec names.
func checkDeclared(source kit.Source) error {
	if source.DeclaredAs != "" && !kit.IsRemote(source.DeclaredAs) {
		return nil
	}
	want, got := kit.OriginOf(source.DeclaredAs), source.Origin
	zipInGit := want.Kind == kit.OriginGit && got.Kind == kit.OriginEmbedded
	samePin := want.Kind == got.Kind && (want.Pinned == "" || want.Pinned == got.Pinned)
	if want.Location != "" && want.Location == got.Location && (samePin || zipInGit) {
		return nil
	}
	return refuse(fmt.Errorf("%.300q is not the kit that its spec names (%.300q)", source.Reference, source.DeclaredAs), "load the kit again")
}

func (p Policy) verify(ctx context.Context, source kit.Source) (signature.Result, error) {
	if len(source.Signatures) == 0 {
		return Verify(ctx, source, nil, signature.Options{})
	}
	signers, err := Signers(p.Settings)
	if err != nil {
		return signature.Result{}, hint.With(err, "restore the key, or correct the setting %s", settings.KitTrustedSigners)
	}
	service, err := p.Service()
	if err != nil {
		return signature.Result{}, err
	}
	return Verify(ctx, source, signers, signature.Options{Service: service, IgnoreTransparencyLog: p.Settings.Bool(settings.KitIgnoreTransparencyLog)})
}

// Signers returns kit.trustedSigners, with the keys read from their files.
func Signers(stored *settings.Settings) (signers []signature.Trusted, err error) {
	for _, signer := range stored.Signers() {
		trusted := signature.Trusted{Identity: signer.Identity, Issuer: signer.Issuer}
		if signer.Key != "" {
			if trusted.Key, err = settings.ReadPublicKey(signer.Key); err != nil {
				return nil, fmt.Errorf("setting %s: %w", settings.KitTrustedSigners, err)
			}
		}
		signers = append(signers, trusted)
	}
	return signers, nil
}

// Describe says in a line who signed each kit of sources, whether or not a
// signature is required. It names no signer that it has not verified, and says
// nothing of an unsigned local kit or of one that another's signature would cover.
func (p Policy) Describe(ctx context.Context, sources ...kit.Source) func(kit.Info) string {
	lines := map[[2]string]string{}
	for _, source := range sources {
		members, _ := source.Members() // an oversized tree makes no plan
		for _, member := range members {
			if !member.Source.IsBuiltin() {
				lines[[2]string{member.Source.Reference, member.Source.Digest()}] = p.describe(ctx, member)
			}
		}
	}
	return func(info kit.Info) string { return lines[[2]string{info.Reference, info.Digest}] }
}

func (p Policy) describe(ctx context.Context, member kit.Member) string {
	if member.Covered || isLocal(member.Source.Origin) && len(member.Source.Signatures) == 0 {
		return ""
	}
	switch result, err := p.verify(ctx, member.Source); {
	case err == nil:
		return "by " + result.Signer()
	case errors.Is(err, ErrUnsigned), errors.Is(err, kit.ErrUnsignable):
		return "no"
	case errors.Is(err, signature.ErrWrongKey), errors.Is(err, signature.ErrWrongIdentity):
		return "not by anyone in " + settings.KitTrustedSigners
	case errors.Is(err, signature.ErrOtherContent):
		return "NOT VERIFIED: the kit is not what was signed"
	default:
		return "NOT VERIFIED: " + err.Error()
	}
}
