package managed

import (
	"fmt"
	"slices"
	"strings"
)

// Coverage returns the manual's page on which of the SDKs' routes are served.
func Coverage() string {
	var served, refused strings.Builder
	routes := Routes()
	for _, route := range routes {
		family, isBelow := strings.CutSuffix(route.Pattern, "/{rest...}")
		has := func(pattern string) bool {
			return slices.ContainsFunc(routes, func(other Route) bool { return other.Pattern == pattern })
		}
		switch cell := strings.NewReplacer("|", `\|`).Replace(route.Summary + route.Refusal); {
		case route.Refusal == "":
			fmt.Fprintf(&served, "| `%s` | %s |\n", route.Pattern, cell)
		case has(route.Pattern + "/{rest...}"):
			fmt.Fprintf(&refused, "| `%s` and all below it | %s |\n", route.Pattern, cell)
		case !isBelow || !has(family):
			fmt.Fprintf(&refused, "| `%s` | %s |\n", route.Pattern, cell)
		}
	}
	return "<!-- Written by `make docs` from the router. -->\n\n# SDK coverage\n\n" +
		"Every route of Anthropic's SDKs is either served or refused with a reason.\n\n" +
		"## Served\n\n| Route | What it does |\n|---|---|\n" + served.String() +
		"\n## Refused\n\nThese answer 404, with the error code `not_supported`.\n\n| Route | Why sbx does not offer it |\n|---|---|\n" + refused.String()
}
