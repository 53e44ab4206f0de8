package mcpgateway

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/api"
)

func TestMalformedServersAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		`{"name":"a.b_c","url":"https://mcp.test/x"}`:                    "<nil>",
		`{"name":"a","url":"http://127.0.0.1:1","skip_ssrf_check":true}`: "<nil>",
		`{"name":"a__b","command":"/x"}`:                                 "name",
		`{"name":"a_","command":"/x"}`:                                   "name",
		`{"name":"a"}`:                                                   "URL or a command",
		`{"name":"a","command":"x"}`:                                     "relative",
		`{"name":"a","command":"/x","headers":["A"]}`:                    "only with --url",
		`{"name":"a","command":"/x","ask_tools":["["]}`:                  "pattern",
		`{"name":"a","url":"https://u:hunter2@mcp.test"}`:                "malformed",
		`{"name":"a","url":"http://mcp.test"}`:                           "without TLS",
		`{"name":"a","url":"https://LocalHost.:1"}`:                      "not a public",
		`{"name":"a","url":"https://[::ffff:127.0.0.1]:1"}`:              "not a public",
	} {
		var s api.MCPServer
		must(t, json.Unmarshal([]byte(text), &s))
		wantIn(t, Check(s), want, "!hunter2")
	}
}

func TestWhichServersASandboxHas(t *testing.T) {
	registered := []api.MCPServer{{Name: "a", URL: "u", Owner: "!"}, {Name: "b", APIKeys: true}}
	for _, c := range []struct {
		choice api.MCPChoice
		keyed  bool
		want   string
	}{
		{want: "a!b"},
		{keyed: true, want: "b"},
		{choice: api.MCPChoice{Static: true}},
		{choice: api.MCPChoice{Static: true, Loaded: []string{"a"}}, keyed: true},
		{choice: api.MCPChoice{Unloaded: []string{"a"}}, want: "b"},
		{choice: api.MCPChoice{Own: []api.MCPServer{{Name: "a", URL: "u"}}}, want: "a!b"},
		{choice: api.MCPChoice{Own: []api.MCPServer{{Name: "a", URL: "other"}}}, want: "ba"},
	} {
		var got strings.Builder
		for _, s := range Chosen(registered, c.choice, c.keyed) {
			got.WriteString(s.Name + s.Owner)
		}
		if got.String() != c.want {
			t.Errorf("%+v gives %q", c, got.String())
		}
	}
}

func FuzzNoNameEscapesAStar(f *testing.F) {
	f.Add("a/b", "https://mcp.test")
	f.Add("\xff\n", "https://[")
	f.Fuzz(func(t *testing.T, name, address string) {
		s := api.MCPServer{Name: name, URL: address, AskTools: []string{"*"}}
		if policyOf(s, name) != ask {
			t.Errorf("%q needs no approval", name)
		}
		if server, _, _ := strings.Cut(name+separator+"tool", separator); Check(s) == nil && server != name {
			t.Errorf("the tools of %q pass for those of %q", name, server)
		}
	})
}
