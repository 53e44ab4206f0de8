// Package mcpgateway gives a sandbox the tools of MCP servers that run on the
// host, or are reached from it, and keeps their credentials there. A [Registry]
// holds the servers, a [Pool] one sandbox's connections, and a [Gateway] answers that sandbox.
package mcpgateway

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/secret"
)

// MaxServers bounds those that are registered, and those of one sandbox's own.
const MaxServers = 64

// separator joins a server's name to that of its tool.
const separator = "__"

// What may become of a call.
const (
	allow = "allow"
	ask   = "ask"
	deny  = "deny"
)

// Check reports whether a server is well formed. It repeats no URL, which may hold a key.
func Check(s api.MCPServer) error {
	const longestName = 63
	hasOAuth := len(s.OAuth.Scopes) > 0 || s.OAuth.NoScope || s.OAuth.CallbackPort != 0 || s.OAuth.ClientID+s.OAuth.AuthorizationServer+s.OAuth.Resource != ""
	switch {
	case secret.CheckService(s.Name) != nil || len(s.Name) > longestName || strings.Contains(s.Name+"_", separator):
		return hint.With(fmt.Errorf("an MCP server's name is 1 to %d letters, digits, dots, hyphens or single underscores between them", longestName), "choose one such as github")
	case (s.URL == "") == (s.Command == ""):
		return hint.With(fmt.Errorf("the MCP server %s needs a URL or a command, and not both", s.Name), "give --url or --command")
	case s.URL != "" && (len(s.Args)+len(s.Env) > 0 || s.Dir != ""):
		return hint.With(errors.New("--args, --dir and --env go only with --command"), "give an HTTP server its key with --header")
	case s.URL == "" && (len(s.Headers) > 0 || hasOAuth || s.DisableHTTP2 || s.SkipSSRFCheck):
		return hint.With(errors.New("headers and the flags for HTTP and OAuth go only with --url"), "give a command its key with --env")
	case s.Command != "" && !filepath.IsAbs(s.Command), s.Dir != "" && !filepath.IsAbs(s.Dir):
		return hint.With(fmt.Errorf("the command or folder of the MCP server %s is relative", s.Name), "give the whole path")
	case s.OAuth.NoScope && len(s.OAuth.Scopes) > 0:
		return hint.With(errors.New("--scope and --no-scope exclude each other"), "leave one out")
	}
	for _, pattern := range slices.Concat(s.AllowTools, s.AskTools) {
		if _, err := path.Match(pattern, ""); err != nil || pattern == "" {
			return hint.With(fmt.Errorf("%q is not a pattern for tools", pattern), "write a name, in which * stands for any text")
		}
	}
	for _, text := range []string{s.URL, s.OAuth.AuthorizationServer} {
		if text == "" {
			continue
		}
		address, err := url.Parse(text)
		if err != nil || address.Hostname() == "" || address.User != nil || address.Scheme != "https" && address.Scheme != "http" {
			return hint.With(fmt.Errorf("a URL of the MCP server %s is malformed", s.Name), "write it as https://HOST/PATH, without a user or password; give a key with --header")
		}
		if err := checkAddress(s, address); err != nil {
			return err
		}
	}
	return nil
}

func policyOf(s api.MCPServer, tool string) string {
	matches := func(pattern string) bool {
		// A slash in a tool's name must not take it out of the reach of *.
		matched, _ := path.Match(strings.ReplaceAll(pattern, "/", "\x00"), strings.ReplaceAll(tool, "/", "\x00"))
		return matched
	}
	switch {
	case len(s.AllowTools) > 0 && !slices.ContainsFunc(s.AllowTools, matches):
		return deny
	case slices.ContainsFunc(s.AskTools, matches):
		return ask
	}
	return allow
}

// Chosen returns the servers of a sandbox, which is an API key's or a session's if keyed.
func Chosen(registered []api.MCPServer, choice api.MCPChoice, keyed bool) (servers []api.MCPServer) {
	for _, s := range registered {
		at := indexOf(choice.Own, s.Name)
		// An environment that names a registered URL gets the registration's credentials and limits.
		if at >= 0 && s.URL != "" && choice.Own[at].URL == s.URL || at < 0 && (!choice.Static || slices.Contains(choice.Loaded, s.Name)) {
			servers = append(servers, s)
		}
	}
	for _, s := range choice.Own {
		if indexOf(servers, s.Name) < 0 {
			servers = append(servers, s)
		}
	}
	return slices.DeleteFunc(servers, func(s api.MCPServer) bool { return keyed && !s.APIKeys || slices.Contains(choice.Unloaded, s.Name) })
}

func indexOf(servers []api.MCPServer, name string) int {
	return slices.IndexFunc(servers, func(s api.MCPServer) bool { return s.Name == name })
}
