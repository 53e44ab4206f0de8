package cli

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/registryauth"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/upstream"
	"github.com/sbx/sbx/secret"
)

type secretSetOptions struct {
	scopeOptions
	value          valueOptions
	service, proxy string
	registry       secret.Registry
	force, oauth   bool
}

func newSecretSetCommand(a *app) *cobra.Command {
	var o secretSetOptions
	cmd := &cobra.Command{
		Use:   "set [SERVICE]",
		Short: "Store a secret, or a way to fetch it",
		Long: `Store a secret, from a hidden prompt or standard input, or a way to fetch it.

The value stays on this machine. The proxy adds it to requests, for the domains
that a kit names and you have approved. It applies at once, and a sandbox's own
secret beats the global one.

Available services: ` + wellKnownServices + `

Any other service that a kit declares works too.`,
		Example: `  sbx secret set anthropic
  gh auth token | sbx secret set github --sandbox claude-shop
  sbx secret set github --command 'gh auth token'
  sbx secret set openai --ref op://Work/OpenAI/credential
  sbx secret set --registry registry.example.com --username alex --password-stdin < FILE`,
		Args: arguments(0, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := o.parse(cmd, args); err != nil {
				return err
			}
			return runSecretSet(cmd.Context(), a, o)
		},
	}
	flags := cmd.Flags()
	o.bind(flags, "store it for this `SANDBOX` only, instead of all")
	o.value.bind(flags, "55m")
	flags.BoolVarP(&o.force, "force", "f", false, "replace a stored secret without asking")
	flags.BoolVar(&o.oauth, "oauth", false, "say how to sign in with a subscription")
	flags.StringVar(&o.registry.Host, "registry", "", "store a login for the OCI registry at this `HOST`, for this machine's own use")
	flags.StringVar(&o.registry.Username, "username", "", "the `NAME` at the registry, unless a token is enough")
	flags.Bool("password-stdin", false, "read the password from standard input")
	flags.StringVar(&o.registry.AuthEndpoint, "registry-auth-endpoint", "", "let the registry's login go to the token service at this `URL` too")
	flags.BoolVar(&o.registry.Shared, "all-sandboxes", false, "let all sandboxes use the registry's login")
	flags.StringVar(&o.proxy, "proxy", "", "store the password for the company proxy at this `URL`, which names the user")
	return cmd
}

func (o *secretSetOptions) parse(cmd *cobra.Command, args []string) (err error) {
	if err := cmp.Or(
		noEmptyFlag(cmd, "registry", "proxy"),
		atMostOneFlag(cmd, "registry", "proxy", "command", "ref", "oauth"),
		onlyWithFlag(cmd, []string{"registry"}, "username", "registry-auth-endpoint", "all-sandboxes"),
		onlyWithFlag(cmd, []string{"registry", "proxy"}, "password-stdin"),
		atMostOneFlag(cmd, "sandbox", "all-sandboxes", "proxy"),
		o.value.parse(cmd),
	); err != nil {
		return err
	}
	if o.registry.Host == "" && o.proxy == "" {
		return o.parseService(cmd, args)
	}
	if len(args) > 1 || len(args) == 1 && (o.proxy != "" || o.registry.Shared) {
		return arguments(0, 0)(cmd, args)
	}
	if _, err := o.take(cmd, args, 0); err != nil || o.proxy != "" {
		return err
	}
	o.registry.Shared = o.registry.Shared || o.global || o.sandbox != ""
	o.registry, err = registryauth.Clean(o.registry)
	return err
}

func (o *secretSetOptions) parseService(cmd *cobra.Command, args []string) (err error) {
	switch {
	case len(args) == 0:
		return hint.With(errors.New("no service is named"), "name one that a kit declares, such as: %s", wellKnownServices)
	case len(args) == 2 && slices.Contains(knownServices(), args[0]):
		return hint.With(errors.New("a secret's value cannot be an argument"), "run `sbx secret set %s` and paste it at the prompt, or pipe it in", args[0])
	}
	if args, err = o.take(cmd, args, 1); err != nil {
		return err
	}
	o.service = args[0]
	if err := secret.CheckService(o.service); err != nil || !o.oauth {
		return err
	}
	agent := cmp.Or(map[string]string{"anthropic": "claude", "openai": "codex"}[o.service], "AGENT")
	return hint.With(errors.New("signing in is done in the agent, and nothing was stored"),
		"run `sbx run %s` and use the agent's own login, once; all sandboxes then share it", agent)
}

func runSecretSet(ctx context.Context, a *app, o secretSetOptions) (err error) {
	a.warnOfToken(o.value)
	if o.proxy != "" {
		return runSecretSetProxy(ctx, a, o)
	}
	// Whatever can refuse does so before the user goes to find the key.
	request := api.SecretRequest{Service: o.service, Overwrite: true}
	if request.Sandbox, err = a.sandboxName(ctx, o.sandbox); err != nil {
		return err
	}
	about := secret.Entry{Key: secret.Key{Service: o.service}}
	if o.registry.Host != "" {
		request.Registry, about = &o.registry, secret.Entry{Key: registryauth.Key("", o.registry), Registry: o.registry}
	} else if meant := meantService(o.service); meant != "" {
		a.warn("only a kit that declares the service %s will use this; did you mean `sbx secret set %s`?", o.service, meant)
	}
	before, err := a.daemon().Secrets(ctx)
	if err != nil {
		return err
	}
	if err := a.confirmReplacing(ctx, o, before, about.Key, request.Sandbox); err != nil {
		return err
	}
	if err := a.obtain(ctx, o.value, about, &request); err != nil {
		return err
	}
	stored, err := a.daemon().SetSecret(ctx, request)
	if err != nil {
		return err
	}
	a.notePrecedence(stored, before)
	return a.result("%s", describeStored(stored))
}

func (a *app) confirmReplacing(ctx context.Context, o secretSetOptions, stored []api.Secret, key secret.Key, sandbox string) error {
	at := slices.IndexFunc(stored, func(s api.Secret) bool { return s.Service == key.Service && s.Kind == key.Kind && s.Sandbox == sandbox })
	if at < 0 {
		return nil
	}
	return a.confirm(ctx, o.force || a.isPiped(o.value), "Replace "+describeSecret(stored[at])+"?")
}

// notePrecedence tells where a new secret will not be used, and what it puts out of use.
func (a *app) notePrecedence(stored api.Secret, others []api.Secret) {
	var sandboxes []string
	for _, other := range others {
		if stored.Sandbox == "" && other.Sandbox != "" && other.Kind == stored.Kind && other.Service == stored.Service {
			sandboxes = append(sandboxes, other.Sandbox)
		}
		if isSession(other) && stored.Registry != nil && !stored.Registry.Shared && stored.Registry.Host == other.Registry.Host {
			a.note("the login of `sbx login` is used in place of this one, until you run: sbx logout")
		}
		if other.Kind == secret.KindLogin && beats(stored, other) {
			a.note("this key is used in place of %s", describeSecret(other))
		}
	}
	if slices.Sort(sandboxes); len(sandboxes) > 0 {
		a.note("these sandboxes keep using their own %s secret: %s; remove one with `sbx secret rm --sandbox`", secretName(stored), strings.Join(sandboxes, ", "))
	}
}

// proxyAddress reads --proxy. No error repeats it.
func proxyAddress(text string) (*url.URL, error) {
	address, err := settings.ParseProxyURL(text)
	if err != nil {
		return nil, err
	}
	if _, hasPassword := address.User.Password(); hasPassword || address.User.Username() == "" {
		return nil, hint.With(errors.New("--proxy takes a URL with a user and no password"), "write it like http://alex@proxy.example.com:8080")
	}
	return address, nil
}

func runSecretSetProxy(ctx context.Context, a *app, o secretSetOptions) error {
	address, err := proxyAddress(o.proxy)
	if err != nil {
		return err
	}
	key, public := upstream.PasswordKey(address), address.String()
	before, err := a.daemon().Secrets(ctx)
	if err != nil {
		return err
	}
	if err := a.confirmReplacing(ctx, o, before, key, ""); err != nil {
		return err
	}
	var request api.SecretRequest
	if err := a.obtain(ctx, o.value, secret.Entry{Key: secret.Key{Service: public}}, &request); err != nil {
		return err
	}
	address.User = url.UserPassword(address.User.Username(), request.Value)
	if err := a.daemon().SetProxyPassword(ctx, address.String()); err != nil {
		return err
	}
	after, err := a.daemon().Secrets(ctx)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(after, func(s api.Secret) bool { return s.Service == key.Service && s.Proxy != "" }) {
		a.note("no setting names this proxy yet; run: sbx settings set proxy %s", public)
	}
	return a.result("Stored the password for %s", public)
}
