package oauth

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/template"
	"text/template/parse"
	"time"

	"github.com/sbx/sbx/kit"
)

const (
	maxExpansion = 64 << 10
	// neverExpires is the start of the year 2100, in Unix milliseconds.
	neverExpires = 4102444800000
)

// placeholders is what a credential file may hold. None of it is secret.
type placeholders struct {
	AccessToken, RefreshToken, IDToken string
	// PrimaryApiKey is always empty: an agent that finds a key ignores its login.
	PrimaryApiKey string // kits spell it so
	ExpiresAt     int64
	IssuedAt      string
	Scopes        scopes
	ScopesJSON    string
}

type scopes []string

func (s scopes) String() string { return strings.Join(s, " ") }

func newPlaceholders(config *kit.OAuth, login *Login) placeholders {
	login = cmp.Or(login, &Login{})
	p := placeholders{
		AccessToken: config.AccessSentinel, RefreshToken: config.RefreshSentinel, IDToken: cmp.Or(login.Identity, unsigned("e30.e30.")),
		ExpiresAt: neverExpires, IssuedAt: login.IssuedAt.Format(time.RFC3339),
		Scopes: append(scopes{}, strings.Fields(strings.ReplaceAll(login.Scope, ",", " "))...),
	}
	if !login.ExpiresAt.IsZero() {
		p.ExpiresAt = login.ExpiresAt.UnixMilli()
	}
	list, _ := json.Marshal(p.Scopes)
	p.ScopesJSON = string(list)
	return p
}

// Claim returns the string at that path in the ID token, or "".
func (p placeholders) Claim(path ...string) string {
	var value any = claims(p.IDToken)
	for _, key := range path {
		object, _ := value.(map[string]any)
		value = object[key]
	}
	text, _ := value.(string)
	return text
}

// expand runs a kit's template. That happens in the daemon, so the template
// may use nothing that takes unbounded time or memory.
func (p placeholders) expand(text string) (string, error) {
	parsed, err := template.New("credentialFile").Funcs(template.FuncMap{"printf": printOne}).Parse(text)
	if err != nil {
		return "", err
	}
	if parsed.Tree == nil {
		return "", nil
	}
	if !bounded(parsed.Root, false) {
		return "", errors.New("the template may use only placeholders, if, with, one level of range .Scopes, comparisons and printf")
	}
	var out cappedText
	err = parsed.Execute(&out, p)
	return out.text.String(), err
}

func printOne(format string, value any) (string, error) {
	text := fmt.Sprint(value)
	if strings.Count(format, "%") != 1 || len(format)+len(text) > maxExpansion {
		return "", errors.New("takes one verb and one short value")
	}
	return fmt.Sprintf(format, value), nil
}

func bounded(node parse.Node, looping bool) bool {
	all := func(looping bool, nodes ...parse.Node) bool {
		return !slices.ContainsFunc(nodes, func(inner parse.Node) bool { return !bounded(inner, looping) })
	}
	switch node := node.(type) {
	case *parse.ListNode:
		return node == nil || all(looping, node.Nodes...)
	case *parse.ActionNode:
		return bounded(node.Pipe, looping)
	case *parse.ChainNode:
		return bounded(node.Node, looping)
	case *parse.PipeNode:
		return !slices.ContainsFunc(node.Cmds, func(command *parse.CommandNode) bool { return !all(looping, command.Args...) })
	case *parse.IfNode:
		return all(looping, node.Pipe, node.List, node.ElseList)
	case *parse.WithNode:
		return all(looping, node.Pipe, node.List, node.ElseList)
	case *parse.RangeNode:
		return !looping && len(node.Pipe.Cmds) == 1 && node.Pipe.Cmds[0].String() == ".Scopes" && all(true, node.List, node.ElseList)
	case *parse.IdentifierNode:
		return slices.Contains(strings.Fields("and or not eq ne lt le gt ge len index printf"), node.Ident)
	case *parse.TemplateNode:
		return false
	}
	return true
}

type cappedText struct{ text strings.Builder }

func (c *cappedText) Write(p []byte) (int, error) {
	if c.text.Len()+len(p) > maxExpansion {
		return 0, fmt.Errorf("the template gives more than %d KiB", maxExpansion>>10)
	}
	return c.text.Write(p)
}
