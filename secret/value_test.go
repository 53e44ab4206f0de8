package secret

import (
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/hint"
)

func TestCleanValue(t *testing.T) {
	for _, raw := range []string{"k é", "k é\n", " \tk é\r\n\r\n", "\ufeffk é\u00a0", "\xff\xfek\x00 \x00\xe9\x00\r\x00\n\x00"} {
		if got, err := CleanValue([]byte(raw)); got != "k é" {
			t.Errorf("%q: got %q, %v", raw, got, err)
		}
	}
	for _, raw := range []string{"", " \n", "hush\nhush", "hush\rhush", "\x1b[200~hush", "hush\x00", "hush\u200b", "hush\xff", strings.Repeat("hush", MaxValueSize/4+1)} {
		if _, err := CleanValue([]byte(raw)); hint.Of(err) == "" || strings.Contains(err.Error()+hint.Of(err), "hush") {
			t.Errorf("%.20q: got %v", raw, err)
		}
	}
}

func TestCheckService(t *testing.T) {
	for name, want := range map[string]bool{"anthropic": true, "My_api.v2-eu": true, "": false, "..": false, "-a": false, "a/b": false, "a=b": false, strings.Repeat("a", 65): false} {
		if err := CheckService(name); (err == nil) != want {
			t.Errorf("%q: %v", name, err)
		}
	}
}

func FuzzCleanValue(f *testing.F) {
	f.Add([]byte("\ufeff key\r\n"))
	f.Fuzz(func(t *testing.T, raw []byte) {
		value, err := CleanValue(raw)
		if err != nil {
			return
		}
		if again, err := CleanValue([]byte(value)); again != value || strings.ContainsAny(value, "\r\n\x00") {
			t.Fatalf("%q, then %q, %v", value, again, err)
		}
	})
}
