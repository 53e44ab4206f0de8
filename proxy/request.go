package proxy

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/proxy/internal/scrub"
)

// serveRequest serves an absolute-form request, or one inside a session.
func (g *Gateway) serveRequest(w http.ResponseWriter, r *http.Request, client *clientConn) {
	record, request := g.newRecord(viaForward), requestOf(r, rawPath(r))
	record.Method, record.Path = clip(r.Method), clip(request.Path)
	s := client.session
	if s != nil {
		record.Via, record.Host, record.Port = s.via, s.target.Host, s.target.Port
	}
	target, secure, why := g.targetOf(r, s)
	if why == nil && isServicesHost(target.Host) {
		if record.Host, record.Port = target.Host, target.Port; !secure {
			g.serveServices(w, r, record)
			return
		}
		why = servicesNeedPlainHTTP()
	}
	if why != nil {
		g.refuseRequest(w, record, why)
		return
	}

	ctx, cancel := context.WithCancelCause(r.Context())
	defer cancel(nil)
	cut := client.abort
	if r.ProtoMajor == 2 {
		cut = cancel // other requests share the connection
	}
	a := attempt{target: target, request: request, plain: !secure, upgrade: r.Header.Get("Upgrade") != "", lookups: &client.lookup}
	rt, why := g.admit(ctx, a, record, cut)
	if why != nil {
		g.refuseRequest(w, record, why)
		return
	}
	defer g.untrack(rt)
	trusted := s != nil && s.namesAgree
	if rt.mediator != nil && !trusted {
		g.refuseRequest(w, record, unmediated(target))
		return
	}

	watch := g.watchFor(target, r)
	if watch != nil && watch.Status != 0 {
		g.answerFor(watch, w, record)
		return
	}

	x := &exchange{ctx: ctx, gateway: g, client: client, w: w, route: rt, record: record, exclusive: r.ProtoMajor == 1}
	out := x.outgoing(r)
	var encoded []string
	if len(rt.credentials) > 0 {
		apply := withhold
		if trusted && !echoesRequest(r.Method) {
			apply = inject
		}
		in := apply(out, rt.credentials)
		record.Credential, record.Note, encoded = strings.Join(in.services, ","), strings.Join(in.notes, "; "), in.encoded
	}
	if x.scrubber = g.scrubberFor(rt, encoded); x.scrubber != nil || watch != nil {
		x.scrubbed = x.scrubber.Begin(out.Header)
	}
	if watch != nil {
		x.scrubbed.Tap = watch.Body
		defer func() { watch.Done(record.Status, record.Error != "" && record.Status < http.StatusBadRequest) }()
	}
	var transport http.RoundTripper = g.poolFor(rt, r.ProtoMajor == 2)
	if rt.mediator != nil {
		transport = mediated{rt.mediator, transport}
	} else if rt.forwarded() {
		transport = forwarder{rt, transport}
	}
	x.run(transport, out)
}

// scrubberFor returns nil if the response passes untouched. Plain HTTP does,
// from a host that a tunnel would reach unread.
func (g *Gateway) scrubberFor(rt *route, encoded []string) *scrub.Scrubber {
	if token := rt.via.Token(); token != "" && rt.forwarded() {
		encoded = append(encoded, strings.TrimRight(token, "="))
	}
	if rt.plain && len(rt.credentials) == 0 && !rt.needsInspection() {
		if len(encoded) == 0 {
			return nil
		}
		return scrub.New(encoded...)
	}
	return g.ledger.scrubber(rt.credentials, encoded)
}

// rawPath returns the path as it was sent, which r.URL may have escaped anew.
func rawPath(r *http.Request) string {
	path, _, _ := strings.Cut(r.RequestURI, "?")
	if _, rest, absolute := strings.Cut(path, "://"); absolute && !strings.HasPrefix(path, "/") {
		_, rest, _ = strings.Cut(rest, "/")
		return "/" + rest
	}
	if strings.HasPrefix(path, "/") {
		return path
	}
	return r.URL.EscapedPath()
}

func requestOf(r *http.Request, path string) *policy.Request {
	var overrides []string
	for name, values := range r.Header {
		// Behind CGI an underscore is as good as a hyphen.
		switch http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-")) {
		case "X-Http-Method-Override", "X-Http-Method", "X-Method-Override":
			overrides = append(overrides, values...)
		}
	}
	return &policy.Request{Method: r.Method, Path: path, Query: r.URL.RawQuery, MethodOverride: strings.Join(overrides, ",")}
}

func (g *Gateway) refuseRequest(w http.ResponseWriter, record *Record, why *refusal) {
	record.setRefusal(why)
	g.recordEnd(record)
	why.write(w)
}

// targetOf says where a request goes and whether over TLS. Inside a session
// that is fixed, and the request can only agree.
func (g *Gateway) targetOf(r *http.Request, s *session) (target policy.Target, secure bool, why *refusal) {
	if r.URL.Opaque != "" || r.Method == http.MethodConnect {
		return target, false, malformed(errors.New("the request has no path"))
	}
	if s != nil {
		if named, err := policy.ParseTarget(r.Host, s.target.Port); err != nil || named != s.target || strings.Contains(r.Host, "/") {
			return target, false, misdirected(s.target, "Host header", r.Host)
		}
		return s.target, s.secure, nil
	}
	if t, ok := g.servicesTarget(r); ok && r.URL.Scheme == "" {
		return t, false, nil
	}
	if r.URL.Scheme != "http" && r.URL.Scheme != "https" {
		return target, false, malformed(errors.New("this is a proxy; send CONNECT or a full http:// URL"))
	}
	target, err := policy.ParseTarget(r.URL.Scheme+"://"+r.URL.Host, 0)
	if err != nil {
		return target, false, malformed(err)
	}
	return target, r.URL.Scheme == "https", nil
}
