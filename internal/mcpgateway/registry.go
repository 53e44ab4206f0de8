package mcpgateway

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/atomicfile"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/version"
	"github.com/sbx/sbx/secret"
)

// formatVersion is that of the file, and of what the secret store holds.
const formatVersion = 1

// Registry is the registered servers, in a file, and their credentials, in the secret store.
type Registry struct {
	path    string
	file    *atomicfile.Watcher[[]api.MCPServer]
	secrets *secret.Store
	// editing guards changes to the file and the store.
	editing sync.Mutex
	// renewing keeps two sandboxes from spending one refresh token.
	renewing sync.Mutex
	signIns  sync.Map // a server's name to *signIn
}

type registryFile struct {
	Version int             `json:"version"`
	Servers []api.MCPServer `json:"servers"`
}

type credentials struct {
	Version int               `json:"version"`
	Headers map[string]string `json:"headers,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	Login   *login            `json:"login,omitempty"`
}

// NewRegistry reads nothing yet.
func NewRegistry(path string, secrets *secret.Store) *Registry {
	return &Registry{path: path, secrets: secrets, file: atomicfile.NewWatcher(path, func(text []byte) ([]api.MCPServer, error) {
		var file registryFile
		err := json.Unmarshal(text, &file) // which finds the version in any shape
		if newer := version.CheckFormat(path, file.Version, formatVersion); newer != nil {
			return nil, newer
		} else if text != nil && (err != nil || file.Version != formatVersion) {
			return nil, hint.With(fmt.Errorf("%s is damaged", path), "delete the file and add the servers again")
		}
		return file.Servers, nil
	})}
}

// List returns the servers by name. The caller must not change them.
func (r *Registry) List() ([]api.MCPServer, error) { return r.file.Current() }

// Find returns one server.
func (r *Registry) Find(name string) (api.MCPServer, error) {
	servers, err := r.List()
	if at := indexOf(servers, name); at >= 0 {
		return servers[at], nil
	} else if err == nil {
		err = &api.Error{Code: api.CodeNotFound, Message: fmt.Sprintf("no MCP server is named %.80q", name), Next: "list them with `sbx mcp ls`, or register it with `sbx mcp add`"}
	}
	return api.MCPServer{}, err
}

func checkRequest(request api.MCPAddRequest) error {
	for name, value := range request.Headers {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) || value == "" {
			return hint.With(errors.New("a header is malformed or empty"), "write it as 'Name: value', on one line")
		}
	}
	for name, value := range request.Env {
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.Contains(value, "\x00") {
			return hint.With(errors.New("a variable is malformed"), "write it as NAME, or NAME=VALUE")
		}
	}
	return Check(request.Server)
}

// Add registers a server whose name is free.
func (r *Registry) Add(request api.MCPAddRequest) (api.MCPServer, error) {
	s := &request.Server
	s.Headers, s.Env, s.AddedAt = slices.Sorted(maps.Keys(request.Headers)), slices.Sorted(maps.Keys(request.Env)), time.Now().UTC()
	if err := checkRequest(request); err != nil {
		return *s, &api.Error{Code: api.CodeInvalid, Message: err.Error(), Next: hint.Of(err)}
	}
	r.editing.Lock()
	defer r.editing.Unlock()
	servers, err := r.List()
	switch {
	case err != nil:
		return *s, err
	case slices.ContainsFunc(servers, func(other api.MCPServer) bool { return strings.EqualFold(other.Name, s.Name) }):
		return *s, &api.Error{Code: api.CodeExists, Message: "an MCP server is already named " + s.Name, Next: "remove it first with: sbx mcp rm " + s.Name}
	case len(servers) >= MaxServers:
		return *s, &api.Error{Code: api.CodeInvalid, Message: fmt.Sprintf("%d MCP servers may be registered", MaxServers), Next: "remove one with: sbx mcp rm NAME"}
	}
	// This also clears what an interrupted removal left under the name.
	if err := r.store(s.Name, credentials{Headers: request.Headers, Env: request.Env}); err != nil {
		return *s, err
	}
	if err := r.write(append(slices.Clone(servers), *s)); err != nil {
		return *s, errors.Join(err, r.store(s.Name, credentials{}))
	}
	return *s, nil
}

// Remove deletes a server and its credentials.
func (r *Registry) Remove(name string) error {
	r.editing.Lock()
	defer r.editing.Unlock()
	if _, err := r.Find(name); err != nil {
		return err
	}
	servers, err := r.List()
	if err == nil {
		err = r.write(slices.DeleteFunc(slices.Clone(servers), func(s api.MCPServer) bool { return s.Name == name }))
	}
	if err != nil {
		return err
	}
	r.signIns.Delete(name)
	return r.store(name, credentials{})
}

func (r *Registry) write(servers []api.MCPServer) error {
	slices.SortFunc(servers, func(a, b api.MCPServer) int { return strings.Compare(a.Name, b.Name) })
	text, err := json.MarshalIndent(registryFile{formatVersion, servers}, "", "  ")
	if err != nil {
		return err
	} else if len(text) > atomicfile.MaxSize {
		return hint.With(fmt.Errorf("%s would be too large", r.path), "use shorter arguments")
	}
	return atomicfile.Write(r.path, text, 0o600)
}

func secretKey(name string) secret.Key { return secret.Key{Service: name, Kind: secret.KindMCP} }

func (r *Registry) store(name string, c credentials) error {
	if len(c.Headers)+len(c.Env) == 0 && c.Login == nil {
		if err := r.secrets.Delete(secretKey(name)); !errors.Is(err, secret.ErrNotFound) {
			return err
		}
		return nil
	}
	c.Version = formatVersion
	text, err := json.Marshal(c)
	if err != nil {
		return err
	}
	return r.secrets.Set(secretKey(name), string(text))
}

func (r *Registry) credentials(s api.MCPServer) (credentials, error) {
	r.editing.Lock()
	defer r.editing.Unlock()
	return r.load(s)
}

// load gives a name's credentials only to the very registration that stored them.
func (r *Registry) load(s api.MCPServer) (c credentials, err error) {
	if s.AddedAt.IsZero() { // a sandbox's own
		return c, nil
	}
	if now, err := r.Find(s.Name); err != nil {
		return c, err
	} else if !now.AddedAt.Equal(s.AddedAt) {
		return c, fmt.Errorf("the MCP server %s has just been replaced", s.Name)
	}
	text, err := r.secrets.Get(secretKey(s.Name))
	switch {
	case errors.Is(err, secret.ErrNotFound) && len(s.Headers)+len(s.Env) == 0:
		return c, nil
	case err != nil && !errors.Is(err, secret.ErrNotFound):
		return c, err
	case json.Unmarshal([]byte(text), &c) != nil || c.Version != formatVersion:
		return credentials{}, hint.With(fmt.Errorf("the credentials of the MCP server %s are missing, or from a newer sbx", s.Name), "remove the server, and add it again")
	}
	return c, nil
}

// editLogin stores what change makes of a server's login, which may be nil.
func (r *Registry) editLogin(s api.MCPServer, change func(*login) *login) error {
	r.editing.Lock()
	defer r.editing.Unlock()
	c, err := r.load(s)
	if err != nil {
		return err
	}
	c.Login = change(c.Login)
	return r.store(s.Name, c)
}
