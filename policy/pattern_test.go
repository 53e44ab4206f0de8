package policy

import (
	"strings"
	"testing"
)

func target(t testing.TB, s string) Target {
	t.Helper()
	parsed, err := ParseTarget(s, 443)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestParseTargetNormalises(t *testing.T) {
	for input, want := range map[string]string{
		"API.Example.Test.":             "api.example.test:443",
		"bücher.test:80":                "xn--bcher-kva.test:80",
		"_srv.example。test":             "_srv.example.test:443",
		"http://me@example.test/a?b":    "example.test:80",
		"postgres://db.test:5432/x":     "db.test:5432",
		"Host.Docker.Internal.:8080":    "localhost:8080",
		"127.1":                         "127.0.0.1:443",
		"0x7F000001":                    "127.0.0.1:443",
		"0177.0.0.01":                   "127.0.0.1:443",
		"2130706433":                    "127.0.0.1:443",
		"１２７.0.0.1":                     "127.0.0.1:443",
		"[::FFFF:10.0.0.1]:22":          "10.0.0.1:22",
		"2001:DB8:0::1":                 "[2001:db8::1]:443",
		"https://[2001:db8::1]:8443/a/": "[2001:db8::1]:8443",
	} {
		if got := target(t, input).String(); got != want {
			t.Errorf("%q is %s, want %s", input, got, want)
		}
	}
	for _, input := range []string{
		"", "a..test", "a.test..", "a.test:0", "a.test:65536", "a.test:", "a b", "a/b", "*.test", "1.2.3.256", "1.2.3.4.5",
		"08.0.0.1", "[fe80::1%eth0]:80", "[a.test]:80", "a\x00.test", "\xff.test", strings.Repeat("a", 64) + ".test",
	} {
		if got, err := ParseTarget(input, 443); err == nil {
			t.Errorf("%q was accepted as %s", input, got)
		}
	}
}

func TestTargetWithAPathAsksForAScheme(t *testing.T) {
	for _, input := range []string{"a.test/items", "a.test:443/items"} {
		if _, err := ParseTarget(input, 443); err == nil || !strings.Contains(err.Error(), "https://HOST/PATH") {
			t.Errorf("%q: got %v", input, err)
		}
	}
}

func TestPatternForms(t *testing.T) {
	for _, c := range []struct{ pattern, canonical, matches, misses string }{
		{"A.test.", "a.test", "a.test:1 a.test:65535", "b.a.test aa.test"},
		{"a.test:*", "a.test", "a.test:22", "test"},
		{"a.test:80-443", "a.test:80-443", "a.test:80 a.test:443", "a.test:79 a.test:444"},
		{"*.a.test", "*.a.test", "b.a.test", "a.test c.b.a.test ba.test"},
		{"**.a.test:443", "**.a.test:443", "b.a.test c.b.a.test", "a.test ba.test b.a.test:80"},
		{"**", "**", "a.test 192.0.2.1 [2001:db8::1] localhost", ""},
		{"crl*.a.test", "crl*.a.test", "crl.a.test crl3.a.test", "crl.x.a.test"},
		{"x.*.a.test", "x.*.a.test", "x.eu.a.test", "x.a.test y.eu.a.test"},
		{"[12]?.test:80", "[12]?.test:80", "1a.test:80", "3a.test:80 1.test:80"},
		{"n[!1].test", "n[^1].test", "n2.test", "n1.test"},
		{"*.*.*.*", "*.*.*.*", "a.b.c.test", "192.0.2.1"},
		{"*.Bücher.test", "*.xn--bcher-kva.test", "a.bücher.test", "bücher.test"},
		{"10.1.2.3/8:22", "10.0.0.0/8:22", "10.9.9.9:22 [64:ff9b::a00:1]:22 [2002:a00:1::]:22", "11.0.0.1:22 10.0.0.1"},
		{"::ffff:10.0.0.0/104", "10.0.0.0/8", "10.0.0.1", "11.0.0.1"},
		{"[2001:DB8::1]:443", "[2001:db8::1]:443", "2001:db8::1", "2001:db8::2"},
		{"2001:db8::/32", "2001:db8::/32", "[2001:db8::2]:22", "2001:db9::1"},
		{"[2001:db8::/32]:80", "[2001:db8::/32]:80", "[2001:db8::2]:80", "2001:db8::2"},
		{"host.docker.internal:80", "localhost:80", "localhost:80 127.0.0.1:80 [::1]:80", "localhost:81"},
	} {
		p, err := ParsePattern(c.pattern)
		if p.String() != c.canonical {
			t.Errorf("%q is %q (%v), want %q", c.pattern, p, err, c.canonical)
		}
		for want, list := range map[bool]string{true: c.matches, false: c.misses} {
			for s := range strings.FieldsSeq(list) {
				if p.Match(target(t, s)) != want {
					t.Errorf("%q matching %s: want %v", c.pattern, s, want)
				}
			}
		}
	}
}

func TestPatternErrorsSayHowToFix(t *testing.T) {
	for pattern, want := range map[string]string{
		"*": "write **", "*:443": "write **", "::1": "write [::1]", "https://a.test": "only its host",
		"a.test/book/": "leave out any path", "a.**.test": "first label", "a.test:9-1": "write 1-9",
		"10.0.*.*": "10.0.0.0/8", "a[.test": "character class", "a.test,b.test": "on its own", "": "empty",
		"a.test:http": "1 to 65535",
	} {
		if _, err := ParsePattern(pattern); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error with %q", pattern, err, want)
		}
	}
}

func TestDisjointPatternsDoNotOverlap(t *testing.T) {
	for _, pair := range [][2]string{
		{"a.test", "b.test"}, {"a.test:80", "**:443"}, {"**.a.test", "a.test"}, {"*.a.test", "c.b.a.test"},
		{"10.0.0.0/8", "11.0.0.1"}, {"a.test", "10.0.0.0/8"}, {"**.a.test", "**.b.test"},
	} {
		if mustPattern(pair[0]).Overlaps(mustPattern(pair[1])) {
			t.Errorf("%q overlap", pair)
		}
	}
}

func mustPattern(s string) Pattern {
	p, err := ParsePattern(s)
	if err != nil {
		panic(err)
	}
	return p
}

func FuzzParsePattern(f *testing.F) {
	f.Add("**.a*.test:80-90", "x.ab.test:80")
	f.Add("[::ffff:1.2.3.4/120]:1", "0x1020304:1")
	f.Add("bü[a-c].test", "https://BÜCHER.test./")
	f.Add("localhost", "[::1]")
	f.Fuzz(func(t *testing.T, text, address string) {
		p, err := ParsePattern(text)
		if err != nil {
			return
		}
		if again, err := ParsePattern(p.String()); err != nil || again.String() != p.String() {
			t.Fatalf("%q became %q, then %q (%v)", text, p, again, err)
		}
		to, err := ParseTarget(address, 443)
		if err != nil {
			return
		}
		if again := target(t, to.String()); again != to {
			t.Fatalf("%q became %s, then %s", address, to, again)
		}
		d := compile(t, rule(Allow, "**"), rule(Deny, text)).Decide(to)
		if denied := d.Rule != nil && d.Rule.Effect == Deny; denied != p.Match(to) {
			t.Fatalf("the index and %q disagree on %s", p, to)
		}
	})
}
