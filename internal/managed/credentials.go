package managed

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/sbx/sbx/secret"
)

const maxCredentials = 100

// Credential describes a secret in a vault, without its value.
type Credential struct {
	Object
	VaultID     string         `json:"vault_id"`
	DisplayName *string        `json:"display_name"`
	Auth        CredentialAuth `json:"auth"`
}

type storedCredential struct {
	Credential
	// Placeholder never changes, because running agents hold it.
	Placeholder string `json:"placeholder"`
}

// CredentialRequest creates or updates a credential.
type CredentialRequest struct {
	Auth        *CredentialAuthRequest `json:"auth,omitempty"`
	DisplayName *string                `json:"display_name,omitempty"`
	Metadata    map[string]*string     `json:"metadata,omitempty"`
}

// DeletedCredential confirms a deletion.
type DeletedCredential struct {
	ID                string `json:"id"`
	Type              string `json:"type"`
	VaultCredentialID string `json:"vault_credential_id"`
}

func credentialRoutes() []Route {
	const all, one = " /v1/vaults/{vault_id}/credentials", " /v1/vaults/{vault_id}/credentials/{credential_id}"
	return []Route{
		answerBody("POST"+all, "Store a secret, which the proxy swaps in for a placeholder", (*Service).createCredential),
		answer("GET"+all, "List a vault's credentials, without their values", (*Service).listCredentials),
		answer("GET"+one, "Describe a credential, without its value", func(s *Service, r *http.Request) (Credential, error) {
			stored, err := s.findCredential(r)
			return stored.Credential, err
		}),
		answerBody("POST"+one, "Change or rotate a credential, in running sessions too", (*Service).updateCredential),
		answer("POST"+one+"/archive", "Archive a credential, and erase its value", (*Service).archiveCredential),
		answer("DELETE"+one, "Delete a credential, and erase its value", (*Service).deleteCredential),
		refuse("POST"+one+"/mcp_oauth_validate", "a credential is sent only from a sandbox, under its network policy; try it in a session"),
	}
}

func (s *Service) credentials() table[storedCredential] {
	return table[storedCredential]{s, "credential"}
}

func (c storedCredential) secretKey() secret.Key {
	return secret.Key{Scope: c.VaultID, Service: strings.ReplaceAll(c.ID, "_", "-"), Kind: secret.KindCustom}
}

func (c storedCredential) custom() secret.Custom {
	return secret.Custom{Hosts: c.Auth.hostPatterns(), Variable: c.Auth.SecretName, Placeholder: c.Placeholder}
}

func (s *Service) findCredential(r *http.Request) (storedCredential, error) {
	stored, err := s.credentials().get(r.Context(), r.PathValue("credential_id"))
	if err == nil && stored.VaultID != r.PathValue("vault_id") {
		err = notFound("credential", stored.ID)
	}
	return stored, err
}

func (s *Service) listCredentials(r *http.Request) (Page[Credential], error) {
	vault, err := s.vaults().get(r.Context(), r.PathValue("vault_id"))
	if err != nil {
		return Page[Credential]{}, err
	}
	return list(r, s.credentials(), vault.ID, func(c storedCredential) (Credential, bool) { return c.Credential, true })
}

func (s *Service) createCredential(r *http.Request, in CredentialRequest) (Credential, error) {
	defer s.lockVaults()()
	vault, err := s.vaults().get(r.Context(), r.PathValue("vault_id"))
	if err := cmp.Or(err, vault.checkLive()); err != nil {
		return Credential{}, err
	}
	if in.Auth == nil {
		return Credential{}, invalid("auth", "it is required")
	}
	c := storedCredential{Credential{VaultID: vault.ID, DisplayName: in.DisplayName}, secret.Placeholder("", "")}
	value, badAuth := c.Auth.apply(*in.Auth)
	c.Object, err = newObject("vault_credential", "vcrd", in.Metadata)
	if err := cmp.Or(badAuth, err, checkText("display_name", *cmp.Or(in.DisplayName, new("")), 0, maxDisplayName), s.checkVaultRoom(r.Context(), c)); err != nil {
		return Credential{}, err
	}
	if err := s.storeValue(c, value); err != nil {
		return Credential{}, err
	}
	if err := s.credentials().add(r.Context(), vault.ID, c.ID, c.CreatedAt, c); err != nil {
		return Credential{}, errors.Join(err, s.eraseValue(c))
	}
	return c.Credential, nil
}

func (s *Service) checkVaultRoom(ctx context.Context, added storedCredential) error {
	others, err := s.credentials().all(ctx, added.VaultID)
	others = slices.DeleteFunc(others, storedCredential.isArchived)
	for _, other := range others {
		if added.Auth.SecretName != "" && other.Auth.SecretName == added.Auth.SecretName {
			return conflict("auth.secret_name: credential %s has that name; update or archive it", other.ID)
		}
		if isSameServer(other.Auth.MCPServerURL, added.Auth.MCPServerURL) {
			return conflict("auth.mcp_server_url: credential %s is for that server; update or archive it", other.ID)
		}
	}
	if len(others) >= maxCredentials {
		return invalid("vault_id", "the vault has the limit of %d credentials; archive some, or use another vault", maxCredentials)
	}
	return err
}

func (s *Service) storeValue(c storedCredential, value string) error {
	defer s.host.SecretsChanged()
	return s.host.Secrets.Put(c.secretKey(), secret.Content{Value: value, Custom: c.custom()})
}

func (s *Service) eraseValue(c storedCredential) error {
	defer s.host.SecretsChanged()
	if err := s.host.Secrets.Delete(c.secretKey()); !errors.Is(err, secret.ErrNotFound) {
		return err
	}
	return nil
}

// changeCredential is [table.change] for the credential that a request's path names.
func (s *Service) changeCredential(r *http.Request, edit func(*storedCredential) error) (Credential, error) {
	defer s.lockVaults()()
	stored, err := s.findCredential(r)
	if err == nil {
		stored, err = s.credentials().change(r.Context(), stored.ID, edit)
	}
	return stored.Credential, err
}

func (s *Service) updateCredential(r *http.Request, in CredentialRequest) (Credential, error) {
	return s.changeCredential(r, func(c *storedCredential) (err error) {
		c.DisplayName, c.UpdatedAt = cmp.Or(in.DisplayName, c.DisplayName), now()
		c.Metadata, err = c.Metadata.patched(in.Metadata)
		if in.DisplayName != nil {
			err = cmp.Or(err, checkText("display_name", *in.DisplayName, 1, maxDisplayName))
		}
		if err := cmp.Or(c.checkLive(), err); err != nil || in.Auth == nil {
			return err
		}
		value, err := c.Auth.apply(*in.Auth)
		if err == nil && value == "" {
			value, err = s.host.Secrets.Get(c.secretKey())
		}
		if err != nil {
			return err
		}
		return s.storeValue(*c, value)
	})
}

func (s *Service) archiveCredential(r *http.Request) (Credential, error) {
	return s.changeCredential(r, func(c *storedCredential) error {
		c.archive()
		return s.eraseValue(*c)
	})
}

func (s *Service) deleteCredential(r *http.Request) (DeletedCredential, error) {
	defer s.lockVaults()()
	c, err := s.findCredential(r)
	if err == nil {
		err = s.eraseValue(c)
	}
	if err == nil {
		err = s.credentials().remove(r.Context(), c.ID)
	}
	return DeletedCredential{ID: c.ID, Type: "vault_credential_deleted", VaultCredentialID: c.ID}, err
}
