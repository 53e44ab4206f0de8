package policy

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func rule(effect Effect, resources ...string) Rule {
	return Rule{ID: "r", Effect: effect, Resources: resources, Source: SourceLocal}
}

func compile(t interface{ Fatal(...any) }, rules ...Rule) *Policy {
	p, err := Compile(rules)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestWhatCannotBeJudgedIsDenied(t *testing.T) {
	to := target(t, "a.test")
	for _, p := range []*Policy{nil, {}, compile(t)} {
		if p.Decide(to).Allowed || p.DecideAddress(to, netip.MustParseAddr("192.0.2.1"), true).Allowed {
			t.Errorf("%v allows", p)
		}
	}
	p := compile(t, rule(Allow, "**"), rule(Deny, "b.test"))
	if p.Decide(Target{}).Allowed || p.Decide(Target{"B.test.", 443}).Allowed || p.DecideAddress(to, netip.Addr{}, true).Allowed {
		t.Error("an invalid or unnormalised target is allowed")
	}
}

func TestCompileSkipsOnlyAKitsUnusableAllow(t *testing.T) {
	for _, r := range []Rule{rule(Allow, "*"), rule("permit", "a.test"), {Effect: Deny, Source: SourceKit, Resources: []string{"*"}}} {
		if _, err := Compile([]Rule{r}); err == nil {
			t.Errorf("%+v compiled", r)
		}
	}
	p := compile(t, Rule{Effect: Allow, Source: SourceKit, Resources: []string{"b.test/book/", "a.test"}})
	if !p.Decide(target(t, "a.test")).Allowed || p.Decide(target(t, "b.test")).Allowed {
		t.Error("want a.test alone allowed")
	}
}

func TestGuardedAddressesNeedTheirOwnRule(t *testing.T) {
	name, open := target(t, "a.test"), compile(t, rule(Allow, "**", "*.test", "0.0.0.0/0", "::/0"),
		Rule{Effect: Allow, Source: SourceKit, Resources: []string{"a.test"}},
		Rule{Effect: Allow, Source: SourceLocal, Preset: "balanced", Resources: []string{"a.test"}})
	own := compile(t, rule(Allow, "**", "a.test"))
	const private = "10.0.0.1 172.16.0.1 192.168.0.1 100.64.0.1 198.19.0.1 fd12::1 ::ffff:10.0.0.1 64:ff9b::a00:1"
	const sensitive = "127.0.0.2 ::1 169.254.169.254 169.254.0.1 100.100.100.200 fd00:ec2::254 fe80::1 0.0.0.0 :: " +
		"224.0.0.1 ff02::1 ::ffff:127.0.0.1 64:ff9b::a9fe:a9fe 2002:7f00:1:: ::127.0.0.1"
	for ownReaches, list := range map[bool]string{true: private, false: sensitive} {
		for s := range strings.FieldsSeq(list) {
			addr := netip.MustParseAddr(s)
			if d := open.DecideAddress(name, addr, false); d.Allowed || d.Guarded != addr.Unmap() || open.Decide(target(t, s)).Allowed {
				t.Errorf("%s is not guarded: %+v", s, d)
			}
			if own.DecideAddress(name, addr, false).Allowed != ownReaches {
				t.Errorf("the user's exact name reaching %s: want %v", s, ownReaches)
			}
			named := compile(t, rule(Allow, "**", target(t, s).String()))
			if !named.DecideAddress(name, addr, false).Allowed || !named.Decide(target(t, s)).Allowed {
				t.Errorf("%s is denied though a rule names it", s)
			}
			if !open.DecideAddress(name, addr, true).Allowed {
				t.Errorf("%s is denied though pinned", s)
			}
		}
	}
	for s := range strings.FieldsSeq("192.0.2.1 198.51.100.1 203.0.113.1 2001:db8::1 64:ff9b::c000:201") {
		if !open.DecideAddress(name, netip.MustParseAddr(s), false).Allowed {
			t.Errorf("%s does not count as public", s)
		}
	}
	if open.Decide(target(t, "host.docker.internal")).Allowed {
		t.Error("a wildcard reaches the host machine")
	}
}

func TestAddressRulesApplyToWhatANameResolvesTo(t *testing.T) {
	p := compile(t, rule(Allow, "a.test", "192.0.2.0/24"), rule(Deny, "203.0.113.0/24", "localhost"))
	for s := range strings.FieldsSeq("203.0.113.9 ::ffff:203.0.113.9 64:ff9b::cb00:7109 127.0.0.1") {
		if d := p.DecideAddress(target(t, "a.test"), netip.MustParseAddr(s), true); d.Allowed || d.Rule == nil {
			t.Errorf("%s: %+v", s, d)
		}
	}
	if p.DecideAddress(target(t, "b.test"), netip.MustParseAddr("192.0.2.1"), false).Allowed {
		t.Error("an allowed address allows a name that has no rule")
	}
}

func TestPresets(t *testing.T) {
	want := map[string][2]bool{"allow-all": {true, true}, "balanced": {true, false}, "deny-all": {false, false}}
	for _, name := range Presets() {
		rules, err := Preset(name)
		p := compile(t, rules...)
		got := [2]bool{p.Decide(target(t, "api.anthropic.com")).Allowed, p.Decide(target(t, "a.test")).Allowed}
		if err != nil || got != want[name] {
			t.Errorf("%s: %v, %v", name, got, err)
		}
	}
	if _, err := Preset("open"); err == nil || !strings.Contains(err.Error(), "balanced") {
		t.Errorf("got %v, want the choices", err)
	}
}

func joined(heads, tails string) *rapid.Generator[string] {
	return rapid.Custom(func(t *rapid.T) string {
		return rapid.SampledFrom(strings.Fields(heads)).Draw(t, "host") + rapid.SampledFrom(strings.Split(tails, " ")).Draw(t, "port")
	})
}

func anyPattern() *rapid.Generator[string] {
	return joined("** **.test **.a.test *.test *.*.test a.test b.a.test ?.a.test [ab].* l* localhost "+
		"127.0.0.0/8 [::1] 192.0.2.0/24 192.0.2.1 [::/0] 0.0.0.0/0", " :80 :443 :80-443")
}

func anyTarget() *rapid.Generator[string] {
	return joined("test a.test B.test. b.a.test c.b.a.test localhost 127.0.0.9 [::1] 192.0.2.1 [64:ff9b::c000:201]", ":22 :80 :443")
}

func TestDenyWinsInAnyOrder(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		to := target(t, anyTarget().Draw(rt, "target"))
		var rules []Rule
		matched := map[Effect]bool{}
		for _, pattern := range rapid.SliceOfN(anyPattern(), 0, 8).Draw(rt, "patterns") {
			r := rule(rapid.SampledFrom([]Effect{Allow, Deny}).Draw(rt, "effect"), pattern)
			r.Source = rapid.SampledFrom([]Source{SourceLocal, SourceKit, SourceOrg}).Draw(rt, "source")
			matched[r.Effect] = matched[r.Effect] || mustPattern(pattern).Match(to)
			rules = append(rules, r)
		}
		p, want := compile(rt, rules...), matched[Allow] && !matched[Deny]
		if d := p.Decide(to); (d.Allowed || d.Guarded.IsValid()) != want {
			rt.Fatalf("got %+v, want allowed=%v", d, want)
		}
		if !want && p.DecideAddress(to, netip.MustParseAddr("192.0.2.1"), true).Allowed {
			rt.Fatal("an address reopened a denied target")
		}
	})
}

func TestOverlapsMissesNothing(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		to := target(t, anyTarget().Draw(rt, "target"))
		patterns := rapid.SliceOfN(anyPattern(), 20, 20).Draw(rt, "patterns")
		for _, a := range patterns {
			for _, b := range patterns {
				if p, q := mustPattern(a), mustPattern(b); p.Match(to) && q.Match(to) && !p.Overlaps(q) {
					rt.Fatalf("%s and %s both match %s", p, q, to)
				}
			}
		}
	})
}

func BenchmarkDecide(b *testing.B) {
	for _, count := range []int{10, 10_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			forms := []string{"host%d.example.test", "**.zone%d.test", "api*.team%d.test:443"}
			var rules []Rule
			for i := range count {
				rules = append(rules, rule([]Effect{Deny, Allow}[i%2], fmt.Sprintf(forms[i%3], i)))
			}
			p, to := compile(b, rules...), target(b, "a.b.zone7.test")
			for b.Loop() {
				if !p.Decide(to).Allowed {
					b.Fatal("denied")
				}
			}
		})
	}
}
