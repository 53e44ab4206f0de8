package apply

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf16"
)

func TestShortForms(t *testing.T) {
	for _, c := range []struct{ file, text, field, want string }{
		{"a.md", "---\nkits: shell\n---\n\nBe brief.\n---\nReally.\n", "system", `"Be brief.\n---\nReally."`},
		{"a.md", "\ufeff---\r\nmodel: m\r\neffort: low\r\n---\r\n", "model", `{"effort":"low","id":"m"}`},
		{"a.yaml", "model: m", "name", `"a"`},
		{"a.yaml", "model: m\nkit_args: {v: 1.10}", "kit_args", `{"v":"1.10"}`},
		{"a.yaml", "skills: review\ntype: agent", "skills", `[{"skill_id":"review","type":"custom"}]`},
		{"a.yaml", "tools: [Read, bash: ask]", "tools", `[{"configs":[{"enabled":true,"name":"read","permission_policy":{"type":"always_allow"}},` +
			`{"enabled":true,"name":"bash","permission_policy":{"type":"always_ask"}}],"default_config":{"enabled":false},"type":"agent_toolset_20260401"}]`},
		{"a.yaml", "tools: []\nmcp_servers: {docs: 'https://d.test'}", "tools", `[{"mcp_server_name":"docs","type":"mcp_toolset"}]`},
		{"e.yaml", "networking: unrestricted", "config", `{"networking":{"type":"unrestricted"},"packages":{},"type":"cloud"}`},
		{"e.yaml", "networking: [a.test]\npackages: {apt: jq}", "config",
			`{"networking":{"allow_mcp_servers":false,"allow_package_managers":true,"allowed_hosts":["a.test"],"type":"limited"},"packages":{"apt":["jq"]},"type":"cloud"}`},
		{"d.md", "---\nagent: a\nenvironment: e\nschedule: 0 9 * * *\n---\nGo.", "schedule", `{"expression":"0 9 * * *","timezone":"UTC","type":"cron"}`},
		{"d.yaml", "agent: a\nenvironment: e\nmessage: Go.", "initial_events", `[{"content":[{"text":"Go.","type":"text"}],"type":"user.message"}]`},
	} {
		wide := []byte{0xff, 0xfe}
		for _, unit := range utf16.Encode([]rune(strings.TrimPrefix(c.text, "\ufeff"))) {
			wide = append(wide, byte(unit), byte(unit>>8))
		}
		for _, data := range [][]byte{[]byte(c.text), wide} {
			d, err := Parse(c.file, data)
			if err != nil {
				t.Fatalf("%q: %v", c.text, err)
			}
			if got, _ := json.Marshal(d.Body[c.field]); string(got) != c.want {
				t.Errorf("%q gives %s, want %s", c.text, got, c.want)
			}
		}
	}
}

func TestFaultsGiveFileLineAndField(t *testing.T) {
	for text, want := range map[string]string{
		"# A title":                                         "f.md:1: it describes no agent",
		"---\nmodel: m\n":                                   "f.md:1: the front matter does not end",
		"---\nmodel: m\nmodel: n\n---\n":                    "f.md:3: ",
		"---\nmodel: m\ntools:\n  bash: maybe\n---\n":       "f.md:4: tools.bash: it is allow, ask or off",
		"---\nmodel: m\nsystem: a\n---\nb":                  "f.md:3: system: ",
		"---\nmodel: m\nmetadata: {sbx_apply: x}\n---\n":    "f.md:3: metadata.sbx_apply: ",
		"---\nagent: a\n---\nGo.":                           "f.md:1: environment_id: ",
		"---\nagent: a\nenvironment: e\npaused: 1\n---\nGo": "f.md:4: paused: ",
		"---\nagent: a\nenvironment: e\n---\n":              "f.md:1: message: ",
	} {
		if _, err := Parse("f.md", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %s", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, file := range Starter("", "a") {
		f.Add(file.Content, strings.HasSuffix(file.Path, ".md"))
	}
	f.Add([]byte("tools: [&a {type: custom}, *a, [1], {x: .inf}]\nmcp_servers: [1, {name: [a]}]\nmodel: [m]"), false)
	f.Add([]byte("agent: {id: 1}\nschedule: [1]\nmetadata: 3"), false)
	f.Fuzz(func(t *testing.T, data []byte, markdown bool) {
		file := map[bool]string{true: "f.md", false: "f.yaml"}[markdown]
		d, err := Parse(file, data)
		if err != nil {
			if !strings.HasPrefix(err.Error(), file+":") {
				t.Fatalf("no file is named in: %v", err)
			}
		} else if _, err := json.Marshal(d.Body); err != nil || d.Name == "" {
			t.Fatalf("%v, with the name %q", err, d.Name)
		}
	})
}
