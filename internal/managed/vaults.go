package managed

import (
	"cmp"
	"context"
	"errors"
	"net/http"
)

const maxDisplayName = 255

// Vault is a set of credentials that a session may be given.
type Vault struct {
	Object
	DisplayName string `json:"display_name"`
}

// VaultRequest creates or updates a vault.
type VaultRequest struct {
	DisplayName *string            `json:"display_name,omitempty"`
	Metadata    map[string]*string `json:"metadata,omitempty"`
}

// DeletedVault confirms a deletion.
type DeletedVault struct {
	ID      string `json:"id"`
	Type    string `json:"type"`
	VaultID string `json:"vault_id"`
}

func vaultRoutes() []Route {
	return append([]Route{
		answerBody("POST /v1/vaults", "Create a vault", (*Service).createVault),
		answer("GET /v1/vaults", "List vaults", func(s *Service, r *http.Request) (Page[Vault], error) {
			return list(r, s.vaults(), "", func(v Vault) (Vault, bool) { return v, true })
		}),
		answer("GET /v1/vaults/{vault_id}", "Describe a vault", func(s *Service, r *http.Request) (Vault, error) {
			return s.vaults().get(r.Context(), r.PathValue("vault_id"))
		}),
		answerBody("POST /v1/vaults/{vault_id}", "Change a vault's name or metadata", (*Service).updateVault),
		answer("POST /v1/vaults/{vault_id}/archive", "Archive a vault, and erase its values", (*Service).archiveVault),
		answer("DELETE /v1/vaults/{vault_id}", "Delete a vault, and erase its values", (*Service).deleteVault),
	}, credentialRoutes()...)
}

func (s *Service) vaults() table[Vault] { return table[Vault]{s, "vault"} }

// lockVaults keeps the secret store in step with the tables.
func (s *Service) lockVaults() (unlock func()) { return s.lock("vault values") }

func (s *Service) createVault(r *http.Request, in VaultRequest) (vault Vault, err error) {
	vault.DisplayName = *cmp.Or(in.DisplayName, new(""))
	vault.Object, err = newObject("vault", "vlt", in.Metadata)
	if err := cmp.Or(checkText("display_name", vault.DisplayName, 1, maxDisplayName), err); err != nil {
		return vault, err
	}
	return vault, s.vaults().add(r.Context(), "", vault.ID, vault.CreatedAt, vault)
}

func (s *Service) updateVault(r *http.Request, in VaultRequest) (Vault, error) {
	return s.vaults().change(r.Context(), r.PathValue("vault_id"), func(v *Vault) (err error) {
		v.DisplayName, v.UpdatedAt = *cmp.Or(in.DisplayName, &v.DisplayName), now()
		v.Metadata, err = v.Metadata.patched(in.Metadata)
		return cmp.Or(v.checkLive(), checkText("display_name", v.DisplayName, 1, maxDisplayName), err)
	})
}

// emptyVault erases the values before it retires each credential, so that a failure leaves none unaccounted for.
func (s *Service) emptyVault(ctx context.Context, id string, retire func(credentialID string) error) error {
	if _, err := s.vaults().get(ctx, id); err != nil {
		return err
	}
	if err := s.host.Secrets.DeleteScope(id); err != nil {
		return err
	}
	s.host.SecretsChanged()
	credentials, err := s.credentials().all(ctx, id)
	for _, credential := range credentials {
		err = errors.Join(err, retire(credential.ID))
	}
	return err
}

func (s *Service) archiveVault(r *http.Request) (Vault, error) {
	defer s.lockVaults()()
	ctx, id := context.WithoutCancel(r.Context()), r.PathValue("vault_id")
	err := s.emptyVault(ctx, id, func(credentialID string) error {
		_, err := s.credentials().change(ctx, credentialID, func(c *storedCredential) error { c.archive(); return nil })
		return err
	})
	if err != nil {
		return Vault{}, err
	}
	return s.vaults().change(ctx, id, func(v *Vault) error { v.archive(); return nil })
}

func (s *Service) deleteVault(r *http.Request) (DeletedVault, error) {
	defer s.lockVaults()()
	ctx, id := context.WithoutCancel(r.Context()), r.PathValue("vault_id")
	if err := s.emptyVault(ctx, id, func(credentialID string) error { return s.credentials().remove(ctx, credentialID) }); err != nil {
		return DeletedVault{}, err
	}
	return DeletedVault{ID: id, Type: "vault_deleted", VaultID: id}, s.vaults().remove(ctx, id)
}

// checkVaults refuses the IDs in a field of a request unless all are of live vaults.
func (s *Service) checkVaults(ctx context.Context, field string, ids []string) error {
	for i, id := range ids {
		switch vault, err := s.vaults().get(ctx, id); {
		case hasStatus(err, http.StatusNotFound):
			return &Error{Status: http.StatusNotFound, Code: "vault_not_found", Message: item(field, i) + ": " + err.Error()}
		case err != nil:
			return err
		case vault.isArchived():
			return &Error{Status: http.StatusBadRequest, Code: "vault_archived", Message: item(field, i) + ": vault " + id + " is archived; use another"}
		}
	}
	return nil
}

// mcpPlaceholder returns what stands for a server's token in the first vault that has one, or "".
func (s *Service) mcpPlaceholder(ctx context.Context, vaultIDs []string, serverURL string) (string, error) {
	for _, id := range vaultIDs {
		credentials, err := s.credentials().all(ctx, id)
		if err != nil {
			return "", err
		}
		for _, c := range credentials {
			if c.VaultID == id && !c.isArchived() && isSameServer(c.Auth.MCPServerURL, serverURL) {
				return c.Placeholder, nil
			}
		}
	}
	return "", nil
}
