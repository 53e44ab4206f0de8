package secret

import "slices"

// Registry describes a login to an OCI registry. The store does not read it.
type Registry struct {
	Host     string `json:"host"`
	Username string `json:"username,omitempty"`
	// AuthEndpoint is the URL of a token service on another host.
	AuthEndpoint string `json:"auth_endpoint,omitempty"`
	// Shared lets the sandboxes in the secret's scope use it, and not the host alone.
	Shared bool `json:"shared,omitempty"`
	// Session marks the login of `sbx login`, which outranks the host's others.
	Session bool `json:"session,omitempty"`
}

// RegistriesFor lists the logins that a sandbox may use: its own, then the
// shared global ones for other registries.
func (s *Store) RegistriesFor(sandboxID string) ([]Entry, error) {
	x, err := s.index.Current()
	if err != nil {
		return nil, err
	}
	var entries []Entry
	for _, scope := range []string{sandboxID, ""} {
		for _, entry := range x.Secrets {
			beats := func(own Entry) bool { return own.Registry.Host == entry.Registry.Host }
			if entry.Registry.Shared && entry.Scope == scope && !slices.ContainsFunc(entries, beats) {
				entries = append(entries, entry.describe())
			}
		}
	}
	return entries, nil
}
