package cli

import (
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

const wellKnownServices = "anthropic, copilot, cursor, devin, droid, github, google, groq, mistral, nebius, openai, openrouter, xai"

func knownServices() []string { return strings.Split(wellKnownServices, ", ") }

// keyVariables lists where a service's key is usually kept, the preferred place first.
func keyVariables(service string) []string {
	switch service {
	case "github":
		return []string{"GH_TOKEN", "GITHUB_TOKEN"}
	case "google":
		return []string{"GOOGLE_API_KEY", "GEMINI_API_KEY"}
	case "droid":
		return []string{"FACTORY_API_KEY"}
	}
	return []string{strings.ToUpper(strings.NewReplacer("-", "_", ".", "_").Replace(service)) + "_API_KEY"}
}

// keyVariable returns the first of a service's variables that has a value, or "".
func keyVariable(service string) string {
	for _, name := range keyVariables(service) {
		if strings.TrimSpace(os.Getenv(name)) != "" {
			return name
		}
	}
	return ""
}

// meantService returns the well-known service for which a name looks like a slip, or "".
func meantService(name string) string {
	if slices.Contains(knownServices(), name) {
		return ""
	}
	stem := strings.ReplaceAll(strings.ToLower(name), "-", "_")
	for _, suffix := range []string{"_key", "_token", "_api", "_oauth", "_code"} {
		stem = strings.TrimSuffix(stem, suffix)
	}
	products := map[string]string{
		"claude": "anthropic", "codex": "openai", "chatgpt": "openai", "gemini": "google", "gh": "github", "factory": "droid", "grok": "xai",
	}
	if service, found := products[stem]; found {
		return service
	}
	speller := &cobra.Command{SuggestionsMinimumDistance: min(2, len(stem)/4)}
	for _, service := range knownServices() {
		speller.AddCommand(&cobra.Command{Use: service, Run: func(*cobra.Command, []string) {}})
	}
	// gitlab is two edits from github, and no slip.
	if similar := speller.SuggestionsFor(stem); len(similar) == 1 && len(stem) >= len(similar[0])-1 && stem != "gitlab" {
		return similar[0]
	}
	return ""
}
