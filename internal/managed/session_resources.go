package managed

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/memory"
	"github.com/sbx/sbx/secret"
)

const (
	fileResource, repositoryResource, memoryResource = "file", "github_repository", "memory_store"

	maxResources, maxSessionStores = 500, 16
)

// Resource is a file, a repository or a memory store that a session has. Its type says which fields it has.
type Resource struct {
	ID        string    `json:"id,omitempty"`
	Type      string    `json:"type"`
	CreatedAt time.Time `json:"created_at,omitzero"`
	UpdatedAt time.Time `json:"updated_at,omitzero"`
	MountPath string    `json:"mount_path,omitempty"`

	FileID   string    `json:"file_id,omitempty"`
	URL      string    `json:"url,omitempty"`
	Checkout *Checkout `json:"checkout,omitempty"`

	MemoryStoreID string  `json:"memory_store_id,omitempty"`
	Access        string  `json:"access,omitempty"`
	Instructions  *string `json:"instructions,omitempty"`
	Name          string  `json:"name,omitempty"`
	Description   string  `json:"description,omitempty"`
}

// Checkout is a branch by its name, or a commit by its sha.
type Checkout struct {
	Type string `json:"type"`
	Name string `json:"name,omitempty"`
	SHA  string `json:"sha,omitempty"`
}

type storedResource struct {
	Resource
	// Placeholder stands for a repository's token, and HasToken says that there is one.
	Placeholder string `json:"placeholder,omitempty"`
	HasToken    bool   `json:"has_token,omitempty"`
	Store       string `json:"store,omitempty"`
	Filename    string `json:"filename,omitempty"`
	Placed      bool   `json:"placed,omitempty"`

	// token is held only from its request to the secret store.
	token string
}

func (r storedResource) hasToken() bool { return r.HasToken }

func (r *storedResource) stamp() { r.ID, r.CreatedAt, r.UpdatedAt = newID("sesrsc"), now(), now() }

func (r storedResource) host() string {
	address, _ := url.Parse(r.URL) // it was checked
	return net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), "443"))
}

func (r storedResource) attachment() memory.Attachment {
	return memory.Attachment{Store: r.Store, Mode: map[string]memory.Mode{"read_write": memory.ReadWrite, "read_only": memory.ReadOnly}[r.Access]}
}

func (record storedSession) shownResources() []Resource {
	return append([]Resource{}, SessionPlan{Resources: record.Resources}.resourceConfigs()...)
}

func readResources(sent []json.RawMessage) (all []storedResource, err error) {
	if len(sent) > maxResources {
		return nil, invalid("resources", "it has more than the limit of %d resources", maxResources)
	}
	all = make([]storedResource, len(sent))
	for i, raw := range sent {
		if all[i], err = readResource(item("resources", i), raw); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func readResource(at string, raw json.RawMessage) (r storedResource, err error) {
	var sent struct {
		Resource
		Token string `json:"authorization_token"`
	}
	if err := decode(at, raw, &sent); err != nil {
		return r, err
	}
	r.Type = sent.Type
	switch r.Type {
	case fileResource:
		r.FileID, r.MountPath = sent.FileID, sent.MountPath
		err = checkText(below(at, "file_id"), r.FileID, 1, 100)
	case repositoryResource:
		r.URL, r.Checkout, r.MountPath, r.token = sent.URL, sent.Checkout, sent.MountPath, sent.Token
		r.Placeholder, r.HasToken = secret.Placeholder("", ""), r.token != ""
		err = cmp.Or(checkRepository(at, r.Resource), checkToken(below(at, "authorization_token"), r.token, 0))
	case memoryResource:
		r.MemoryStoreID, r.Access, r.Instructions = sent.MemoryStoreID, sent.Access, sent.Instructions
		err = cmp.Or(checkText(below(at, "memory_store_id"), r.MemoryStoreID, 1, 100), checkText(below(at, "instructions"), *cmp.Or(r.Instructions, new("")), 0, 4096))
		if !slices.Contains([]string{"", "read_write", "read_only"}, r.Access) {
			err = invalid(below(at, "access"), "it is read_write or read_only")
		}
	default:
		return r, invalid(below(at, "type"), "it is %s, %s or %s", fileResource, repositoryResource, memoryResource)
	}
	if err == nil && (!sameJSON(r.Resource, sent.Resource) || r.token != sent.Token) {
		err = invalid(below(at, ""), "it has a field that %s does not take", r.Type)
	}
	return r, cmp.Or(err, r.fillIn(at))
}

func (r *storedResource) fillIn(at string) error {
	switch r.Type {
	case memoryResource:
		r.Access = cmp.Or(r.Access, "read_write")
		return nil
	case fileResource:
		r.MountPath = cmp.Or(r.MountPath, path.Join(uploadsFolder, r.FileID))
	default:
		r.MountPath = cmp.Or(r.MountPath, path.Join("/workspace", strings.TrimSuffix(path.Base(r.URL), ".git")))
	}
	if r.MountPath = path.Clean(r.MountPath); !path.IsAbs(r.MountPath) || r.MountPath == "/" || len(r.MountPath) > 4096 || strings.ContainsFunc(r.MountPath, unicode.IsControl) {
		return invalid(below(at, "mount_path"), "it is an absolute path in the sandbox, such as /workspace/data.csv")
	} else if strings.HasPrefix(r.MountPath+"/", protocol.MemoryFolder+"/") {
		return invalid(below(at, "mount_path"), "%s is for memory stores", protocol.MemoryFolder)
	}
	return nil
}

func checkRepository(at string, r Resource) error {
	address, err := url.Parse(r.URL)
	if err != nil || len(r.URL) > 2048 || address.Scheme != "https" || address.Hostname() == "" || strings.Contains(address.Host, "*") ||
		address.User != nil || strings.Trim(address.Path, "/") == "" || strings.ContainsAny(r.URL, "?# ") {
		return invalid(below(at, "url"), "it is a repository's https address, with no login; a token goes in authorization_token")
	}
	switch c := r.Checkout; {
	case c == nil:
	case c.Type == "branch" && c.SHA == "" && c.Name != "" && len(c.Name) <= 255 && c.Name[0] != '-' && !strings.ContainsFunc(c.Name, unicode.IsControl):
	case c.Type == "commit" && c.Name == "" && len(c.SHA) >= 7 && len(c.SHA) <= 64 && strings.Trim(strings.ToLower(c.SHA), "0123456789abcdef") == "":
	default:
		return invalid(below(at, "checkout"), "it is a branch with its name, or a commit with its sha")
	}
	return nil
}

func checkToken(field, token string, least int) error {
	if strings.ContainsFunc(token, func(c rune) bool { return c <= ' ' || c > '~' }) {
		return invalid(field, "it holds a space, a line end or a character outside ASCII")
	}
	return checkText(field, token, least, 4096)
}

// resolveResources checks what they name, and fills in what follows from it.
func (s *Service) resolveResources(ctx context.Context, all []storedResource) error {
	stores := 0
	for i := range all {
		r := &all[i]
		switch {
		case r.Type == fileResource && !r.Placed:
			file, err := s.findFile(ctx, r.FileID)
			if r.Filename = file.Filename; err != nil {
				return withCode(err, "file_not_found")
			}
		case r.Type == memoryResource && r.Store == "":
			store, shown, err := s.liveMemoryStore(ctx, r.MemoryStoreID)
			if err != nil {
				return withCode(err, "memory_store_not_found")
			}
			r.Store, r.Name, r.Description, r.MountPath = store, shown.Name, shown.Description, path.Join(protocol.MemoryFolder, store)
			if stores++; stores > maxSessionStores {
				return invalid("resources", "it has more than the limit of %d memory stores", maxSessionStores)
			}
		}
		if slices.ContainsFunc(all[:i], func(other storedResource) bool { return other.MountPath == r.MountPath }) {
			return invalid(item("resources", i), "another resource is at %s", r.MountPath)
		}
	}
	return nil
}

func (r storedResource) tokenKey(owner string) secret.Key {
	return secret.Key{Scope: owner, Service: "repository-" + r.Placeholder[len(r.Placeholder)-16:], Kind: secret.KindCustom}
}

func (s *Service) replaceTokens(owner string, old, next []storedResource) (err error) {
	for _, r := range next {
		if r.token != "" && err == nil {
			err = s.host.Secrets.Put(r.tokenKey(owner), secret.Content{Value: r.token, Custom: secret.Custom{Hosts: []string{r.host()}, Placeholder: r.Placeholder}})
		}
	}
	for _, r := range old {
		if r.HasToken && err == nil {
			if err = s.host.Secrets.Delete(r.tokenKey(owner)); errors.Is(err, secret.ErrNotFound) {
				err = nil
			}
		}
	}
	return err
}

func (record storedSession) findResource(id string) (int, error) {
	at := slices.IndexFunc(record.Resources, func(r storedResource) bool { return r.ID == id })
	if at < 0 {
		return at, &Error{Status: http.StatusNotFound, Message: notFound("resource", id).Error() + " in session " + record.ID}
	}
	return at, nil
}
