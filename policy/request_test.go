package policy

import (
	"net/netip"
	"strings"
	"testing"
)

func httpRule(effect Effect, methods, path string, query ...string) Rule {
	r := rule(effect, "a.test")
	r.Methods, r.Path, r.Query = strings.Fields(methods), path, query
	return r
}

// expectRequests takes lists of METHOD:PATH?QUERY.
func expectRequests(t *testing.T, p *Policy, allowed, denied string) {
	t.Helper()
	for want, list := range map[bool]string{true: allowed, false: denied} {
		for s := range strings.FieldsSeq(list) {
			var r Request
			r.Method, r.Path, _ = strings.Cut(s, ":")
			r.Path, r.Query, _ = strings.Cut(r.Path, "?")
			if d := p.DecideRequest(target(t, "a.test"), r); d.Allowed != want {
				t.Errorf("%s: got %+v, want allowed=%v", s, d, want)
			}
		}
	}
}

func TestHTTPAllowAloneAdmitsOnlyItsMatches(t *testing.T) {
	p := compile(t, httpRule(Allow, "get HEAD", "/repos/*/docs/**"), httpRule(Allow, "ANY", "/v1/*.json"))
	expectRequests(t, p,
		"GET:/repos/x/docs HEAD:/repos/x/docs/a/b/ GET:/REPOS/x/Docs/a?b=c GET:/repos/x/%64ocs/a PURGE:/v1/a.json",
		"POST:/repos/x/docs GET:/repos/docs GET:/repos/x/y/docs GET:/repos/x/docs2 GET:/ GET:/v1/a/b.json GET:/v1/a.jsonp")
	if d := p.Decide(target(t, "a.test")); !d.Allowed || !d.Inspect {
		t.Errorf("the connection gets %+v", d)
	}
}

func TestHTTPDenyNarrowsAHostAllow(t *testing.T) {
	p := compile(t, rule(Allow, "*.test"), httpRule(Deny, "POST", "/**/git-receive-pack"))
	expectRequests(t, p, "POST:/r.git/git-upload-pack GET:/r.git/git-receive-pack", "POST:/o/r.git/git-receive-pack post:/git-receive-pack/")
	if !p.Decide(target(t, "a.test")).Inspect || p.Decide(target(t, "b.test")).Inspect {
		t.Error("want a.test alone inspected")
	}
}

func TestNothingReopensADeniedHost(t *testing.T) {
	expectRequests(t, compile(t, httpRule(Allow, "GET", "/**"), rule(Deny, "*.test")), "", "GET:/")
	expectRequests(t, compile(t, httpRule(Allow, "GET", "/a/b"), httpRule(Deny, "ANY", "/a/**")), "", "GET:/a/b")
	expectRequests(t, compile(t, httpRule(Deny, "POST", "/**")), "", "GET:/")
}

func TestPathIsJudgedNormalised(t *testing.T) {
	const disguised = `GET:/admin/x GET:/Admin/x GET://admin//x GET:/./admin/x GET:/public/../admin/x GET:/public/%2e%2e/admin/x
		GET:/public/.%2E/admin/x GET:/public%2f..%2fadmin/x GET:/public/%252e%252e/admin/x GET:/public/..;/admin/x GET:/%61dmin/x
		GET:/public\..\admin\x GET:/public/..%5cadmin/x GET:/admin;v=1/x GET:/public//../admin/x GET:/../admin/x GET://public/admin/x
		GET:/admin%00/x GET:/admin#/../public/x`
	const honest = "GET:/public GET:/public/a%20b GET:/public/@scope%2fname GET:/public//a GET:/public/a/../b GET:/public/admin GET:/public/100%"
	expectRequests(t, compile(t, rule(Allow, "a.test"), httpRule(Deny, "ANY", "/admin/**")), honest+" GET:/administrator", disguised)
	expectRequests(t, compile(t, httpRule(Allow, "GET", "/public/**")), honest, disguised)
}

func TestPathWithTooManyReadingsMatchesEveryDenyAndNoAllow(t *testing.T) {
	tangled := "GET:/public/%" + strings.Repeat("25", 2000) + "41"
	expectRequests(t, compile(t, rule(Allow, "a.test"), httpRule(Deny, "ANY", "/admin")), "", tangled)
	expectRequests(t, compile(t, httpRule(Allow, "GET", "/public/**")), "", tangled)
}

func TestQueryConditions(t *testing.T) {
	expectRequests(t, compile(t, httpRule(Allow, "GET", "", "service=fetch", "v=1 2")),
		"GET:/?service=fetch&v=1+2 GET:/x?other=1&v=1%202&s%65rvice=fetch",
		"GET:/ GET:/?service=fetch GET:/?v=1+2&service=fetch&service=push GET:/?v=1+2&service=fetch&Service[]=push "+
			"GET:/?v=1+2&x=1;service=fetch GET:/?v=1+2&x#&service=fetch")
	expectRequests(t, compile(t, rule(Allow, "a.test"), httpRule(Deny, "ANY", "", "service=push")),
		"GET:/ GET:/?service=fetch GET:/?x=push GET:/?service=pushed",
		"GET:/?service=push GET:/?service=fetch&service=push GET:/?SERVICE=%70ush GET:/?a=1;service=push GET:/?service=%2570ush")
}

func TestMethodOverridesAreJudgedToo(t *testing.T) {
	for _, p := range []*Policy{compile(t, httpRule(Allow, "POST", "")), compile(t, rule(Allow, "a.test"), httpRule(Deny, "DELETE", ""))} {
		expectRequests(t, p, "POST:/", "DELETE:/ POST:/?_method=delete")
		if p.DecideRequest(target(t, "a.test"), Request{Method: "POST", Path: "/", MethodOverride: "post, delete"}).Allowed {
			t.Error("an override header passed")
		}
	}
}

func TestHTTPRuleOpensAPrivateAddressOnlyForItsMatches(t *testing.T) {
	p, to, addr := compile(t, rule(Allow, "**"), httpRule(Allow, "GET", "")), target(t, "a.test"), netip.MustParseAddr("10.0.0.1")
	if d := p.DecideAddress(to, addr, false); !d.Allowed || !d.Inspect {
		t.Errorf("the connection gets %+v", d)
	}
	for method, want := range map[string]string{"GET": "", "POST": KindGuarded} {
		if d := p.DecideRequestAddress(to, Request{Method: method, Path: "/"}, addr, false); d.Kind != want || d.Allowed != (want == "") {
			t.Errorf("%s gets %+v", method, d)
		}
	}
}

func TestBadHTTPRulesSayHowToFix(t *testing.T) {
	for want, r := range map[string]Rule{
		"such as GET":        httpRule(Allow, "G/T", ""),
		"start with a slash": httpRule(Allow, "GET", "v1"),
		"query condition":    httpRule(Allow, "GET", "/a?b=c"),
		"whole segment":      httpRule(Allow, "GET", "/a**"),
		"lead to":            httpRule(Deny, "GET", "/a/%2e%2e/b"),
		"name=value":         httpRule(Allow, "GET", "", "flag"),
		"one value":          httpRule(Allow, "GET", "", "a=1", "a=2"),
		"host names only":    {Effect: Deny, Resources: []string{"192.0.2.0/24"}, Methods: []string{"GET"}},
	} {
		if err := r.Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestNamesNonPublic(t *testing.T) {
	for want, list := range map[bool]string{
		true:  "localhost:80 host.docker.internal 127.1 10.1.0.0/16 8.0.0.0/5 169.254.169.254 [::1] [fd00::/8] [64:ff9b::a00:1] [2002::/16]",
		false: "** *.test a.test l* 0.0.0.0/0 [::/0] 192.0.2.1 192.0.2.0/24 [2001:db8::/32]",
	} {
		for s := range strings.FieldsSeq(list) {
			if mustPattern(s).NamesNonPublic() != want {
				t.Errorf("%s: want %v", s, want)
			}
		}
	}
}

// The rule that a 403 suggests must be valid and must admit the request.
func FuzzScopeAllowsItsRequest(f *testing.F) {
	for _, path := range []string{"/", "*", "/a/b", "/a/../b", "//a/%2f;b", "/a*/**", "/%ff%00", "/a b/ü", "/%252e%252e/x", "/a%3Bb"} {
		f.Add("GET", path, "_method=put")
	}
	f.Add("b@d", "/x", "")
	f.Fuzz(func(t *testing.T, method, path, query string) {
		request, allow := Request{Method: method, Path: path, Query: query}, rule(Allow, "a.test")
		allow.Methods, allow.Path = request.Scope()
		if d := compile(t, allow).DecideRequest(target(t, "a.test"), request); !d.Allowed {
			t.Errorf("%v %q does not admit %+v", allow.Methods, allow.Path, request)
		}
	})
}
