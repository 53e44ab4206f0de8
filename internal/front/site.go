package front

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/hint"
)

func (s *server) checkAllowed() error {
	if s.Host = strings.Trim(s.Host, "[]"); s.Host == "" {
		return hint.With(errors.New("--host is empty"), "give 127.0.0.1 for this machine alone, or 0.0.0.0 for all its addresses")
	}
	for _, name := range s.AllowHosts {
		if hostName(name) == "" || strings.ContainsAny(name, "/* ") {
			return hint.With(fmt.Errorf("--allow-host %.200q is not a host's name", name), "write it as in sbx.example.com")
		}
	}
	for _, origin := range s.AllowOrigins {
		if parsed, err := url.Parse(origin); err != nil || parsed.Host == "" || strings.Contains(origin, "*") || !strings.EqualFold(origin, parsed.Scheme+"://"+parsed.Host) {
			return hint.With(fmt.Errorf("--allow-origin %.200q is not an origin", origin), "write it as in https://app.example.com, with no path")
		}
	}
	return nil
}

func hostName(host string) string {
	return strings.ToLower(strings.TrimSuffix((&url.URL{Host: host}).Hostname(), "."))
}

// knowsHost accepts any address, since only a name can be rebound to this machine.
func (s *server) knowsHost(name string) bool {
	if _, err := netip.ParseAddr(name); err == nil || name == "localhost" || name == hostName(s.Host) {
		return true
	}
	return slices.ContainsFunc(s.AllowHosts, func(allowed string) bool { return hostName(allowed) == name }) ||
		s.tls != nil && s.tls.Certificates[0].Leaf.VerifyHostname(name) == nil
}

// checkSite keeps out the pages of other sites, in a browser that can reach this port.
func (s *server) checkSite(w http.ResponseWriter, r *http.Request) *refusal {
	if !s.knowsHost(hostName(r.Host)) {
		return refuse(http.StatusForbidden, api.CodeForbidden, "use its address, or give `sbx serve` that name with --allow-host", "the Host %.200q is not a name of this server", r.Host)
	}
	w.Header().Set("Vary", "Origin")
	for _, origin := range r.Header.Values("Origin") {
		is := func(other string) bool { return strings.EqualFold(origin, other) }
		switch {
		case is("https://" + r.Host), is("http://"+r.Host) && s.tls == nil: // another server may have ended TLS
		case slices.ContainsFunc(s.AllowOrigins, is):
			w.Header().Set("Access-Control-Allow-Origin", origin)
			w.Header().Set("Access-Control-Expose-Headers", "*")
		default:
			return refuse(http.StatusForbidden, api.CodeForbidden, "give it to `sbx serve` with --allow-origin", "the Origin %.200q may not use this server", origin)
		}
	}
	return nil
}

func isPreflight(r *http.Request) bool {
	return r.Method == http.MethodOptions && r.Header.Get("Origin") != "" && r.ContentLength == 0
}

func answerPreflight(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Access-Control-Allow-Methods", "GET, POST, PUT, PATCH, DELETE")
	w.Header().Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
	w.Header().Set("Access-Control-Max-Age", "600")
	w.WriteHeader(http.StatusNoContent)
}
