package proxy

import (
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/sbx/sbx/policy"
)

func TestNoRuleOpensAReservedAddress(t *testing.T) {
	w := newWorld(t)
	w.serveWeb(tellCredential)
	w.addRule(rule(policy.Allow, "**", "localhost", "192.0.2.7"))
	own := netip.MustParseAddr("192.0.2.7")
	w.change(func(s *state) {
		s.resolvesTo, s.network.Hosts = []string{"192.0.2.9", own.String()}, map[string]netip.Addr{"pinned.test": netip.MustParseAddr("127.0.0.9")}
		s.network.Reserved = func(to netip.AddrPort) bool { return to.Port() == 80 && (to.Addr() == own || to.Addr().IsLoopback()) }
	})
	for _, host := range []string{"host.docker.internal", "127.0.0.2", "[::1]", "192.0.2.7", "a.test", "pinned.test"} {
		get(w.client(false), "http://"+host+"/").expect(t, http.StatusForbidden, "its own API")
	}
	if _, err := w.gateway.dial(t.Context(), []netip.Addr{own}, 80); err == nil {
		t.Error("a route that was admitted earlier could still be dialled")
	}
	if contacted := w.contacted(); strings.Contains(contacted, ":80") {
		t.Errorf("contacted %s", contacted)
	}
	get(w.client(false), "https://pinned.test/").expect(t, http.StatusOK)
}
