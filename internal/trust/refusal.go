package trust

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/signature"
	"github.com/sbx/sbx/kit"
)

// ErrRefused is wrapped by every refusal of a [Policy].
var ErrRefused = errors.New("refused by the trust policy")

type refusal struct{ error }

func (r refusal) Unwrap() []error { return []error{r.error, ErrRefused} }

func refuse(err error, steps ...string) error {
	return hint.With(refusal{err}, "%s", strings.Join(slices.DeleteFunc(steps, func(step string) bool { return step == "" }), "\nOr, "))
}

func (p Policy) refuseSignature(source kit.Source, cause error) error {
	var identity *signature.IdentityError
	step := hint.Of(cause)
	trusting := func(purpose string, signer settings.Signer) string {
		return p.change(purpose, settings.KitTrustedSigners, append(p.Settings.Signers(), signer))
	}
	switch {
	case errors.Is(cause, ErrUnsigned):
		step = "ask its author to sign it with `sbx kit sign`"
	case errors.Is(cause, signature.ErrWrongKey):
		step = trusting("to trust its author's public key", settings.Signer{Key: "/path/to/key.pub"})
	case errors.As(cause, &identity) && !strings.Contains(identity.Identity, "*"):
		step = trusting("if you know and trust that signer", settings.Signer{Identity: identity.Identity, Issuer: identity.Issuer})
	case errors.Is(cause, signature.ErrNoLogEntry):
		step = p.change("to accept a signed timestamp in its place", settings.KitIgnoreTransparencyLog, true)
	case errors.Is(cause, signature.ErrNoTimestamp):
		step = p.change("to accept an entry in the log in its place", settings.KitIgnoreTransparencyLog, false)
	}
	return refuse(fmt.Errorf("kit %s is refused by the setting %s: %w", source.Reference, settings.KitRequireSignature, cause),
		step, p.change("to load kits without a trusted signature", settings.KitRequireSignature, false))
}

// change says how to give a setting a value, in the place that decides it now.
func (p Policy) change(purpose, key string, value any) string {
	record, _ := p.Settings.Record(key) // the keys are this package's constants
	text := asJSON(value)
	switch record.Source {
	case settings.SourceDefault, settings.SourceStored:
		return fmt.Sprintf("%s, run: %s", purpose, plaintext.ShellWords("sbx", "settings", "set", key, text))
	case settings.SourceVariable:
		return fmt.Sprintf("%s, change the variable that sets %s: export %s=%s", purpose, key, record.EnvVar, plaintext.ShellWords(text))
	}
	return fmt.Sprintf("%s, a setting must change, but %s", purpose, p.Settings.FixedAdvice(key))
}

func asJSON(value any) string {
	text, _ := json.Marshal(value) // settings are JSON
	return string(text)
}
