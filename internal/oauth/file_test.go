package oauth

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sbx/sbx/kit"
)

func TestCredentialFile(t *testing.T) {
	login := &Login{Access: "REAL", Refresh: "REAL", Scope: "a b", ExpiresAt: time.UnixMilli(5000), Identity: "e30.eyJzdWIiOiJtZSJ9.x"}
	structure := kit.CredentialFile{Structure: `{"o":{"at":"{{.AccessToken}}","until":"{{.ExpiresAt}}","scopes":"{{.Scopes}}"}}`}
	const written = `"o":{"at":"at-sentinel","scopes":["a","b"],"until":5000}}`
	for name, c := range map[string]struct {
		file          kit.CredentialFile
		login         *Login
		current, want string
		displaces     bool
	}{
		"new":            {structure, login, "", "{" + written, false},
		"other keys":     {structure, login, "\ufeff{\"mine\":1}\r\n", `{"mine":1,` + written, true},
		"signed out":     {structure, nil, `{"mine":1,` + written, `{"mine":1}`, false},
		"nothing left":   {structure, nil, "{" + written, "", false},
		"not ours":       {structure, nil, `{"o":{"at":"mine"}}`, `{"o":{"at":"mine"}}`, false},
		"template":       {kit.CredentialFile{Template: `rt={{.RefreshToken}},{{.ScopesJSON}},{{.Claim "sub"}}`}, login, "mine", `rt=rt-sentinel,["a","b"],me`, true},
		"endless":        {kit.CredentialFile{Template: `{{range 99999999999}}{{end}}`}, login, "", "mayuseonly", false},
		"the real token": {kit.CredentialFile{Template: `{{.Access}}`}, login, "", "can'tevaluate", false},
	} {
		config := testConfig()
		config.File = &c.file
		next, displaces, err := UpdateFile(config, c.login, []byte(c.current))
		got := strings.Join(strings.Fields(string(next)), "")
		refused := err != nil && c.want != "" && strings.Contains(strings.ReplaceAll(fmt.Sprint(err), " ", ""), c.want)
		if !refused && (err != nil || got != c.want) || displaces != c.displaces {
			t.Errorf("%s: got %s, %v, %v", name, got, displaces, err)
		}
	}
}
