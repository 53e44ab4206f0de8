package cli

import (
	"context"
	"net"
	"os"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/apikey"
	"github.com/sbx/sbx/internal/front"
	"github.com/sbx/sbx/internal/upstream"
)

func newServeCommand(a *app) *cobra.Command {
	var config front.Config
	var port uint16
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Offer the API over TCP, to programs that hold a key",
		Long: "Offer the API over TCP, to programs that hold a key from `sbx api-key create` or the one in\n" + apikey.Variable +
			". It stays in the foreground, and keeps the daemon running. Sandboxes use this\nshell's engine and proxy. The settings api.* say what a key may have of this machine.",
		Example: "  sbx serve\n  sbx serve --host 0.0.0.0 --port 8443 --tls-cert cert.pem --tls-key key.pem",
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			config.Port, config.ExtraKey = int(port), os.Getenv(apikey.Variable)
			config.Ready = func(url string) { _ = a.result("Serving the API at %s", url) } // it serves with nobody reading, too
			return runServe(cmd.Context(), a, config)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&config.Host, "host", "127.0.0.1", "listen on this `ADDRESS`")
	flags.Uint16Var(&port, "port", 3000, "listen on this `PORT`; 0 takes any free one")
	flags.StringVar(&config.CertFile, "tls-cert", "", "serve HTTPS with the certificate in this PEM `FILE`")
	flags.StringVar(&config.KeyFile, "tls-key", "", "the PEM `FILE` with that certificate's key")
	flags.StringArrayVar(&config.AllowHosts, "allow-host", nil, "also answer to this `NAME` in Host (repeatable)")
	flags.StringArrayVar(&config.AllowOrigins, "allow-origin", nil, "let web pages of this `ORIGIN` call the API (repeatable)")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	return cmd
}

func runServe(ctx context.Context, a *app, config front.Config) error {
	l, err := locateDaemon()
	if err != nil {
		return err
	}
	config.Caller = describeCaller()
	config.Home, config.Proxy, config.Warn = l.Home, upstream.ReadVariables(os.Getenv), a.warn
	config.Connect = func(ctx context.Context) (net.Conn, error) { return a.connectToCurrent(l, ctx) }
	return front.Run(ctx, config)
}
