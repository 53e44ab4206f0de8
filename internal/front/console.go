package front

import (
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/console"
	"github.com/sbx/sbx/internal/settings"
)

const codeLifetime = 5 * time.Minute

// Pass signs the owner's browser in. Its key exists only in this process and
// that browser. A link holds a code in its place, since other users can read a
// browser's arguments.
type Pass struct {
	key string

	mu      sync.Mutex
	code    string
	expires time.Time
}

// NewPass returns a pass with a fresh key.
func NewPass() *Pass { return &Pass{key: rand.Text()} }

// Link returns an address that signs in once, and ends any earlier link.
func (p *Pass) Link(serverURL string) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.code, p.expires = rand.Text(), time.Now().Add(codeLifetime)
	return serverURL + console.Path + "#code=" + p.code
}

func (p *Pass) redeem(code string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	good := time.Now().Before(p.expires) && subtle.ConstantTimeCompare([]byte(code), []byte(p.code)) == 1
	if good {
		p.expires = time.Time{}
	}
	return good
}

// serveConsole needs no key: the files hold nothing of this machine.
func (s *server) serveConsole(w http.ResponseWriter, r *http.Request, limits *settings.Settings) *refusal {
	if r.URL.Path != console.Path+"/sign-in" || r.Method != http.MethodPost {
		console.Serve(w, r)
		return nil
	}
	var sent struct{ Code string }
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(s.patience))
	if json.NewDecoder(io.LimitReader(r.Body, 1<<10)).Decode(&sent) != nil || s.Pass == nil || !s.Pass.redeem(sent.Code) {
		if why := s.logins.count(r.RemoteAddr, limits); why != nil {
			return why
		}
		return refuse(http.StatusUnauthorized, api.CodeUnauthorized, "press Enter where `sbx console` runs, for a new one", "this link has been used, or has expired")
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	_ = json.NewEncoder(w).Encode(map[string]string{"key": s.Pass.key}) // the browser has left
	return nil
}

// takeSocketKey moves a key out of a WebSocket's subprotocols, the only header that a page can set there.
func takeSocketKey(r *http.Request) (key string) {
	const header = "Sec-Websocket-Protocol"
	var others []string
	for protocol := range strings.SplitSeq(strings.Join(r.Header.Values(header), ","), ",") {
		if encoded, found := strings.CutPrefix(strings.TrimSpace(protocol), api.KeyProtocol); found {
			decoded, _ := base64.RawURLEncoding.DecodeString(encoded) // a damaged key is a wrong one
			key = string(decoded)
		} else if protocol != "" {
			others = append(others, protocol)
		}
	}
	if r.Header.Del(header); len(others) > 0 {
		r.Header.Set(header, strings.Join(others, ","))
	}
	return key
}
