package protocol

import (
	"slices"
	"strings"
	"testing"
)

func TestAccountsCheck(t *testing.T) {
	sound := Account{Name: "_build-2", ID: 1<<31 - 1, Groups: []string{"staff"}}
	if err := (Accounts{Users: []Account{sound}, RunAs: sound.Name}).Check(); err != nil {
		t.Error(err)
	}
	bad := []Accounts{
		{Users: []Account{{}}}, {Users: []Account{{Name: "a", ID: -1}}}, {Groups: slices.Repeat([]Account{sound}, 65)},
	}
	for _, name := range []string{"a:b", "a\nb", "a,b", "a/../b", "-a", "0", "Ab", "é", strings.Repeat("a", 33)} {
		bad = append(bad, Accounts{RunAs: name}, Accounts{Groups: []Account{{Name: name}}}, Accounts{Users: []Account{{Name: "a", Groups: []string{name}}}})
	}
	for _, accounts := range bad {
		if accounts.Check() == nil {
			t.Errorf("accepted %+v", accounts)
		}
	}
}
