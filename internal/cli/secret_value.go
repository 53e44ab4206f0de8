package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/terminal"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/secret"
)

const onDemand = "on-demand"

// valueOptions say where a secret's value comes from.
type valueOptions struct {
	token, command, ref, refresh string
	noVerify, showError          bool

	// tokenFlag names the flag that gave token.
	tokenFlag string
	source    *secret.Source
}

func (o *valueOptions) bind(flags *pflag.FlagSet, refresh string) {
	flags.StringVarP(&o.token, "token", "t", "", "take the `VALUE` from here, where other users can see it")
	flags.StringVar(&o.command, "command", "", "get the value by running this `COMMAND` on the host, in your home folder")
	flags.StringVar(&o.ref, "ref", "", "get the value from this `REFERENCE`: op://VAULT/ITEM/FIELD, or an AWS ARN")
	flags.StringVar(&o.refresh, "refresh", refresh, "fetch the value again after this `TIME`, or on-demand for each use")
	flags.BoolVar(&o.noVerify, "no-verify", false, "do not try the command or reference first")
	flags.BoolVar(&o.showError, "show-error", false, "if that try fails, print its standard error, which may hold secrets")
}

func (o *valueOptions) parse(cmd *cobra.Command) error {
	if err := cmp.Or(
		atMostOneFlag(cmd, "token", "value", "value-stdin", "password-stdin", "command", "ref", "oauth"),
		atMostOneFlag(cmd, "no-verify", "show-error"),
		onlyWithFlag(cmd, []string{"command", "ref"}, "refresh", "no-verify", "show-error"),
	); err != nil {
		return err
	}
	o.tokenFlag = cmp.Or(givenFlags(cmd, "token", "value")...)
	if len(givenFlags(cmd, "command", "ref")) == 0 {
		return nil
	}
	o.source = &secret.Source{Command: o.command, Ref: o.ref}
	o.source.Env = o.source.Relevant(os.Environ())
	if o.refresh != onDemand {
		var err error
		if o.source.Refresh, err = time.ParseDuration(o.refresh); err != nil {
			return hint.With(errors.New("--refresh is neither a length of time nor on-demand"), "write it like 55m or 8h")
		}
	}
	return o.source.Check()
}

func (a *app) warnOfToken(o valueOptions) {
	if o.tokenFlag != "" {
		a.warn("--%s shows in the process list and your shell's history; the prompt and standard input do not", o.tokenFlag)
	}
}

func (a *app) isPiped(o valueOptions) bool {
	return o.tokenFlag == "" && o.source == nil && !terminal.Is(a.stdin)
}

// obtain puts the value or its source in request. about names the secret.
func (a *app) obtain(ctx context.Context, o valueOptions, about secret.Entry, request *api.SecretRequest) (err error) {
	var raw string
	switch {
	case o.source != nil:
		request.Source = o.source
		return a.trySource(ctx, o, about, request)
	case o.tokenFlag != "":
		raw = o.token
	case a.isPiped(o):
		raw, err = readPiped(ctx, a.stdin)
	case !a.canAsk():
		err = hint.With(errors.New("cannot prompt for the value here"), "pipe it in, or add < FILE")
	default:
		raw, err = a.prompter().Hidden(ctx, plaintext.Line("Secret for "+about.Name()+" (hidden): "))
	}
	if err == nil {
		request.Value, err = secret.CleanValue([]byte(raw))
	}
	return err
}

// trySource runs in this process, so that no route has to return what it prints.
func (a *app) trySource(ctx context.Context, o valueOptions, about secret.Entry, request *api.SecretRequest) (err error) {
	if o.noVerify {
		return nil
	}
	request.Value, request.Expires, err = o.source.Fetch(ctx, about)
	var failed *secret.SourceError
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case !errors.As(err, &failed):
		return err
	case !o.showError:
		return hint.With(err, "nothing was stored; add --show-error to see why, or --no-verify to store it anyway")
	}
	if complaint := strings.TrimSpace(failed.Stderr()); complaint != "" {
		fmt.Fprintln(a.stderr, plaintext.Block(complaint))
	}
	return hint.With(err, "nothing was stored; a source runs in your home folder, with no terminal and few of your variables")
}

func readPiped(ctx context.Context, stdin io.Reader) (string, error) {
	var data []byte
	done := make(chan error, 1)
	go func() {
		var err error
		// Well past the limit even in UTF-16, so that a long value is refused and never cut.
		data, err = io.ReadAll(io.LimitReader(stdin, 8*secret.MaxValueSize))
		done <- err
	}()
	select {
	case <-ctx.Done():
		return "", context.Cause(ctx)
	case err := <-done:
		if err != nil {
			return "", fmt.Errorf("read the secret from standard input: %w", err)
		}
		return string(data), nil
	}
}
