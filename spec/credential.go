package spec

import "cmp"

// Credential says which secret a kit needs and where the proxy sends it.
type Credential struct {
	Service     string  `json:"service"`
	Description string  `json:"description,omitzero"`
	Required    bool    `json:"required,omitzero"`
	Provider    string  `json:"provider,omitzero"`
	APIKey      *APIKey `json:"apiKey,omitzero"`
	OAuth       *OAuth  `json:"oauth,omitzero"`
}

// APIKey is a secret that travels in a request header.
type APIKey struct {
	// Name is the variable that programs read the key from.
	Name string `json:"name,omitzero"`
	// ProxyManaged sets that variable to a placeholder.
	ProxyManaged bool     `json:"proxyManaged,omitzero"`
	Inject       []Inject `json:"inject,omitzero"`
}

// Inject puts the key in requests to one domain.
type Inject struct {
	Domain   string `json:"domain"`
	Header   string `json:"header,omitzero"`
	Format   string `json:"format,omitzero"`
	Username string `json:"username,omitzero"`
	Scheme   string `json:"scheme,omitzero"`
}

// Resolved folds Scheme into the other fields of a valid entry. The result has
// a Header with either a Format or, for HTTP Basic, a Username. It has no
// Header if the entry injects nothing.
func (i Inject) Resolved() Inject {
	switch {
	case i.Username != "":
		i.Header, i.Format = cmp.Or(i.Header, "Authorization"), ""
	case i.Scheme == "bearer":
		i.Header, i.Format = cmp.Or(i.Header, "Authorization"), "Bearer %s"
	}
	i.Scheme = ""
	return i
}

// OAuth describes a sign-in whose tokens the proxy keeps.
type OAuth struct {
	TokenEndpoint  TokenEndpoint   `json:"tokenEndpoint"`
	Sentinels      Sentinels       `json:"sentinels,omitzero"`
	ResourceHosts  []string        `json:"resourceHosts,omitzero"`
	CredentialFile *CredentialFile `json:"credentialFile,omitzero"`
	ResponseFields ResponseFields  `json:"responseFields,omitzero"`
	SkipIfEnv      []string        `json:"skipIfEnv,omitzero"`
	Passthrough    bool            `json:"passthrough,omitzero"`
}

// TokenEndpoint is where tokens are issued.
type TokenEndpoint struct {
	Host string `json:"host"`
	Path string `json:"path"`
}

// Sentinels stand in for the real tokens inside the sandbox.
type Sentinels struct {
	AccessToken  string `json:"accessToken,omitzero"`
	RefreshToken string `json:"refreshToken,omitzero"`
}

// CredentialFile is where an agent expects its tokens. Structure wins over
// Template.
type CredentialFile struct {
	Path      string         `json:"path"`
	Structure map[string]any `json:"structure,omitzero"`
	Template  string         `json:"template,omitzero"`
}

// ResponseFields names the token endpoint's JSON fields where they are not the
// standard ones.
type ResponseFields struct {
	AccessToken  string `json:"accessToken,omitzero"`
	RefreshToken string `json:"refreshToken,omitzero"`
	ExpiresIn    string `json:"expiresIn,omitzero"`
	Scope        string `json:"scope,omitzero"`
}
