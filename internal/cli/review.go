package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/consent"
	"github.com/sbx/sbx/internal/cli/prompt"
	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/secret"
)

const noPolicyNotice = "no network policy is chosen, so deny-all applies, plus the kits' rules and yours; choose one with: sbx policy init balanced"

// review settles consent, the policy and keys. Consent comes first, so that
// declining it writes nothing.
func (a *app) review(ctx context.Context, o *order) error {
	review, err := a.reviewSending(ctx, o)
	if err != nil {
		return err
	}
	showAnyway(&review)
	asking := a.canAsk() && !o.yes
	if review.NeedsConsent && (asking || !o.quiet) {
		a.say("Sandbox %s would get what these kits ask for:", o.request.Name)
		fmt.Fprint(a.stderr, consent.Screen(review.Plan, o.request.Workspaces, o.template, o.loader.signers(ctx, o.request.Kits...)))
		fmt.Fprint(a.stderr, o.companions(review.Plan).Consent())
		a.showPulled(review)
	}
	if review.NeedsConsent && asking {
		if err := a.ask(ctx, "Allow this?"); err != nil {
			return err
		}
	}
	if review.NeedsConsent && (asking || o.yes) {
		o.request.Consent = review.Digest
	}
	if !review.PolicyChosen && isShared() {
		a.note("the shared daemon has no network policy, so deny-all applies, plus the kits' rules and yours; its owner chooses one with `sbx policy init`")
	} else if !review.PolicyChosen && asking {
		if err := a.askForPolicy(ctx); err != nil {
			return err
		}
	} else if !review.PolicyChosen {
		a.note(noPolicyNotice)
	}
	for _, credential := range missingKeys(review) {
		if err := a.offerKey(ctx, credential, asking); err != nil {
			return err
		}
	}
	return nil
}

// offerKey asks for a key that is not stored, or says how to store it.
func (a *app) offerKey(ctx context.Context, credential kit.Credential, asking bool) error {
	if isShared() {
		a.note("the shared daemon has no %[1]s secret; its owner stores one with `sbx secret set %[1]s`", credential.Service)
		return nil
	}
	if asking {
		if stored, err := a.askForKey(ctx, credential); stored || err != nil {
			return err
		}
	}
	if !credential.Required { // the daemon warns of a required one
		a.note("no %[1]s secret is stored; it applies as soon as you run: sbx secret set %[1]s", credential.Service)
	}
	return nil
}

func (a *app) askForPolicy(ctx context.Context) error {
	presets := []string{"allow-all", "balanced", "deny-all"}
	chosen, err := a.prompter().Choose(ctx, "Which hosts may sandboxes reach? You can change this with `sbx policy`.", []prompt.Option{
		{Label: "Open", Detail: "every public host"},
		{Label: "Balanced", Detail: "model APIs, code hosts and package registries"},
		{Label: "Locked Down", Detail: "only what kits and your own rules allow"},
	}, slices.Index(presets, "balanced"))
	if errors.Is(err, prompt.ErrNoAnswer) {
		return errDeclined
	}
	if err != nil {
		return err
	}
	return a.daemon().ChoosePreset(ctx, presets[chosen])
}

// missingKeys returns the credentials that the agent can hardly do without:
// the required ones, and the agent's own or inherited one if it has just one.
func missingKeys(review api.Review) (missing []kit.Credential) {
	ofAgent := func(credential kit.Credential) bool {
		return slices.ContainsFunc(review.Plan.Kits, func(info kit.Info) bool {
			return info.Name == credential.Kit && (info.Role == kit.RoleAgent || info.Role == kit.RoleParent)
		})
	}
	agentHas := 0
	for _, credential := range review.Plan.Credentials {
		if ofAgent(credential) {
			agentHas++
		}
	}
	for _, credential := range review.Plan.Credentials {
		needed := credential.Required || agentHas == 1 && ofAgent(credential)
		stored := slices.ContainsFunc(review.Credentials, func(s api.CredentialStatus) bool { return s.Service == credential.Service && s.Stored })
		if needed && !stored {
			missing = append(missing, credential)
		}
	}
	return missing
}

func (a *app) askForKey(ctx context.Context, credential kit.Credential) (stored bool, err error) {
	a.say("Kit %s uses your %s secret. It stays on this machine: the sandbox sees only a placeholder.", credential.Kit, credential.Service)
	for {
		typed, err := a.prompter().Hidden(ctx, plaintext.Line("Secret for "+credential.Service+" (hidden; Enter skips): "))
		if errors.Is(err, prompt.ErrNoAnswer) {
			return false, nil
		}
		if err != nil || strings.TrimSpace(typed) == "" {
			return false, err
		}
		value, err := secret.CleanValue([]byte(typed))
		if err != nil {
			a.warn("%v", err)
			continue
		}
		saved, err := a.daemon().SetSecret(ctx, api.SecretRequest{Service: credential.Service, Value: value})
		if err != nil {
			return false, err
		}
		a.say("%s", describeStored(saved))
		return true, nil
	}
}
