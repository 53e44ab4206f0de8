package portspec

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/hint"
)

func TestWhereASpecListens(t *testing.T) {
	for spec, want := range map[string]string{
		"3000":                 "127.0.0.1:0 tcp4 3000;",
		"0:3000":               "127.0.0.1:0 tcp4 3000;",
		"8080:3000":            "127.0.0.1:8080 tcp4 3000;",
		"8080:3000/TCP":        "127.0.0.1:8080 tcp4 3000;[::1]:8080 tcp6 3000;",
		"53/udp6":              "[::1]:0 udp6 53;",
		"0.0.0.0:53:54/udp":    "0.0.0.0:53 udp4 54;",
		"127.0.0.2::80":        "127.0.0.2:0 tcp4 80;",
		"[::1]:8080:80":        "[::1]:8080 tcp6 80;",
		"[::]::65535/tcp":      "[::]:0 tcp6 65535;",
		"[::ffff:1.2.3.4]:1:2": "1.2.3.4:1 tcp4 2;",
	} {
		mappings, err := ParseAll([]string{spec})
		if err != nil {
			t.Fatal(err)
		}
		got := ""
		for _, port := range mappings[0].Ports() {
			got += fmt.Sprintf("%s %s %d;", port.Host, port.Network, port.Sandbox)
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", spec, got, want)
		}
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	for spec, want := range map[string]string{
		"": "not a number", "0": "not a number", "65536": "not a number", "http": "not a number", "-1": "not a number", "70000:80": "not a number",
		"80/sctp": "protocol", "80/": "protocol", "8000-8010": "range", "localhost:80:80": "not an IP address", "::1:80:80": "brackets",
		"127.0.0.1:80": "127.0.0.1::80", "[::1]:80": "[::1]::80", "127.0.0.1:1:2/tcp6": "not an address for tcp6", "[::1]:1:2/udp4": "not an address for udp4",
	} {
		if _, err := ParseAll([]string{spec}); err == nil || !strings.Contains(err.Error(), want) || hint.Of(err) == "" {
			t.Errorf("%q: got %v, want %q", spec, err, want)
		}
	}
}

func FuzzASpecSurvivesFormatting(f *testing.F) {
	for _, spec := range []string{"80", "1:2/udp", "[::1]::80", "[fe80::1%lo]:1:2/tcp6", "0.0.0.0:0:1"} {
		f.Add(spec)
	}
	f.Fuzz(func(t *testing.T, spec string) {
		mappings, err := ParseAll([]string{spec})
		if err != nil {
			return
		}
		if again, err := ParseAll(FormatAll(mappings)); !slices.Equal(mappings, again) {
			t.Fatalf("%q became %v, and then %v, %v", spec, mappings, again, err)
		}
	})
}
