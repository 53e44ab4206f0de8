package daemon

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/policy"
)

// A page opens with the user's cookies, so a sandbox gets few, and only for signing in.
const (
	maxPageURL     = 8 << 10
	pagesPerWindow = 5
	signInWindow   = 10 * time.Minute
	// clientPatience covers a client that has only just attached.
	clientPatience = 3 * time.Second
	firstUserPort  = 1024
)

// browser passes a sandbox's pages to an attached client, which has the user's display.
type browser struct {
	pages chan *url.URL

	mu     sync.Mutex
	opened []time.Time
}

func (d *daemon) browserOf(e *entry) *browser {
	found, _ := d.browsers.LoadOrStore(e.id, &browser{pages: make(chan *url.URL)})
	return found.(*browser)
}

func (b *browser) withinRate() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.opened = slices.DeleteFunc(b.opened, func(at time.Time) bool { return time.Since(at) > signInWindow })
	if len(b.opened) >= pagesPerWindow {
		return false
	}
	b.opened = append(b.opened, time.Now())
	return true
}

func (d *daemon) mayOpenPages(e *entry) bool {
	return slices.ContainsFunc(e.plan.Credentials, func(c kit.Credential) bool { return c.OAuth != nil }) &&
		setting(d, (*settings.Settings).Bool, settings.BrowserEnabled)
}

// services is what a sandbox can ask of the host.
func (d *daemon) services(e *entry) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST "+protocol.SSHAgentPath, d.serveSSHAgent(e))
	mux.Handle("POST "+protocol.ArtifactsRoute, d.serveResult(e, d.publish))
	mux.Handle(protocol.MCPPath, d.mcpGateway(e))
	mux.Handle("POST "+protocol.CheckpointsRoute, d.serveResult(e, d.checkpoint))
	mux.HandleFunc("POST "+protocol.OpenPagePath, func(w http.ResponseWriter, r *http.Request) {
		if err := d.openPage(r, e); err != nil {
			http.Error(w, "sbx did not open the page: "+err.Error(), http.StatusForbidden)
		}
	})
	return mux
}

func (d *daemon) openPage(r *http.Request, e *entry) error {
	if !d.mayOpenPages(e) {
		return errors.New("it opens pages only for kits that sign in with OAuth, and while the setting browser.enabled is true")
	}
	text, err := io.ReadAll(io.LimitReader(r.Body, maxPageURL+1))
	page, invalid := url.Parse(string(text))
	if err != nil || invalid != nil || len(text) > maxPageURL || page.Scheme != "https" || page.User != nil ||
		strings.ContainsFunc(string(text), func(c rune) bool { return c <= ' ' || c > '~' || c == '\\' }) {
		return fmt.Errorf("it is not a plain https URL of at most %d KiB", maxPageURL>>10)
	}
	target, err := policy.ParseTarget("https://"+page.Host, 0)
	if err != nil {
		return err
	}
	// The browser would otherwise carry a URL's data to any host.
	request := &policy.Request{Method: http.MethodGet, Path: page.EscapedPath(), Query: page.RawQuery}
	if !e.gateway.Check(r.Context(), target, request).Allowed {
		return fmt.Errorf("the policy does not allow it; to change that, run on the host: sbx policy allow network --sandbox %s %s", e.name, target)
	}
	b := d.browserOf(e)
	if !b.withinRate() {
		return fmt.Errorf("a sandbox may ask for %d pages in %.0f minutes", pagesPerWindow, signInWindow.Minutes())
	}
	select {
	case b.pages <- page:
		return nil
	case <-time.After(clientPatience):
		return errors.New("no sbx command is attached to the sandbox")
	}
}

func (d *daemon) nextPage(r *http.Request) (api.Page, error) {
	e, err := d.sandboxes.ready(r.Context(), r.PathValue("name"))
	if err != nil {
		return api.Page{}, err
	}
	select {
	case <-r.Context().Done():
		return api.Page{}, r.Context().Err()
	case page := <-d.browserOf(e).pages:
		d.logins.expect(e.id)
		d.log.Info("opening a sign-in page", "sandbox", e.name, "host", page.Host)
		answer := api.Page{URL: page.String()}
		if port, found := callbackPort(page); found {
			if err := e.box.ForwardCallback(port, signInWindow); err != nil {
				answer.Warning = "the sign-in page cannot call the sandbox back: " + err.Error()
			}
		}
		return answer, nil
	}
}

// callbackPort finds a loopback redirect, as native apps use (RFC 8252 section 7.3).
func callbackPort(page *url.URL) (port uint16, found bool) {
	redirect, err := url.Parse(page.Query().Get("redirect_uri"))
	if err != nil || !slices.Contains([]string{"localhost", "127.0.0.1", "::1"}, redirect.Hostname()) {
		return 0, false
	}
	number, err := strconv.ParseUint(redirect.Port(), 10, 16)
	return uint16(number), err == nil && number >= firstUserPort
}
