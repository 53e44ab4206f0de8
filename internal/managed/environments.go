package managed

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"

	"github.com/sbx/sbx/kit"
)

// Environment says what a session's sandbox has, and what it may reach.
type Environment struct {
	Object
	Name        string             `json:"name"`
	Description *string            `json:"description"`
	Scope       string             `json:"scope"`
	Config      EnvironmentConfig  `json:"config"`
	Sandbox     EnvironmentSandbox `json:"sandbox"`
}

// EnvironmentRequest creates or updates an environment. An update keeps what it leaves out.
type EnvironmentRequest struct {
	Name        *string            `json:"name,omitempty"`
	Description json.RawMessage    `json:"description,omitempty"`
	Scope       string             `json:"scope,omitempty"`
	Config      json.RawMessage    `json:"config,omitempty"`
	Sandbox     json.RawMessage    `json:"sandbox,omitempty"`
	Metadata    map[string]*string `json:"metadata,omitempty"`
}

// DeletedEnvironment confirms a deletion.
type DeletedEnvironment struct {
	ID            string `json:"id"`
	EnvironmentID string `json:"environment_id"`
	Type          string `json:"type"`
}

func (s *Service) environments() table[Environment] { return table[Environment]{s, "environment"} }

func environmentRoutes() []Route {
	return []Route{
		answerBody("POST /v1/environments", "Create an environment; with ?dry_run=true, only check it", (*Service).createEnvironment),
		answer("GET /v1/environments", "List environments", func(s *Service, r *http.Request) (Page[Environment], error) {
			return list(r, s.environments(), "", func(e Environment) (Environment, bool) { return e, true })
		}),
		answer("GET /v1/environments/{id}", "Get an environment", func(s *Service, r *http.Request) (Environment, error) {
			return s.environment(r.Context(), r.PathValue("id"))
		}),
		answerBody("POST /v1/environments/{id}", "Update an environment, for later sessions; takes ?dry_run=true", (*Service).updateEnvironment),
		answer("POST /v1/environments/{id}/archive", "Archive an environment; its sessions go on", (*Service).archiveEnvironment),
		answer("DELETE /v1/environments/{id}", "Delete an environment", (*Service).deleteEnvironment),
	}
}

func (s *Service) environment(ctx context.Context, id string) (Environment, error) {
	e, err := s.environments().get(ctx, id)
	if hasStatus(err, http.StatusNotFound) {
		err = &Error{Status: http.StatusNotFound, Message: err.Error(), Code: "environment_not_found"}
	}
	return e, err
}

// liveEnvironment refuses one that is archived.
func (s *Service) liveEnvironment(ctx context.Context, id string) (Environment, error) {
	e, err := s.environment(ctx, id)
	return e, cmp.Or(err, e.checkLive())
}

func (s *Service) createEnvironment(r *http.Request, body EnvironmentRequest) (Environment, error) {
	object, _ := newObject("environment", "env", nil)
	e := Environment{Object: object, Scope: "organization"}
	dryRun, err := readFlag(r, "dry_run")
	if err = cmp.Or(err, s.reviseEnvironment(r.Context(), &e, body)); err != nil || dryRun {
		return e, err
	}
	return e, s.environments().add(r.Context(), "", e.ID, e.CreatedAt, e)
}

func (s *Service) updateEnvironment(r *http.Request, body EnvironmentRequest) (Environment, error) {
	edit := func(e *Environment) error {
		old := *e
		err := cmp.Or(e.checkLive(), s.reviseEnvironment(r.Context(), e, body))
		if !sameJSON(old, e) {
			e.UpdatedAt = now()
		}
		return err
	}
	dryRun, badFlag := readFlag(r, "dry_run")
	e, err := s.environment(r.Context(), r.PathValue("id"))
	if err = cmp.Or(badFlag, err); err != nil {
		return e, err
	} else if dryRun {
		err = edit(&e)
		return e, err
	}
	return s.environments().change(r.Context(), e.ID, edit)
}

func (s *Service) reviseEnvironment(ctx context.Context, e *Environment, body EnvironmentRequest) (err error) {
	for key, value := range body.Metadata {
		if value != nil && *value == "" { // unlike the other kinds
			body.Metadata[key] = nil
		}
	}
	if e.Metadata, err = e.Metadata.patched(body.Metadata); err != nil {
		return &Error{Status: http.StatusBadRequest, Message: err.Error(), Code: "invalid_metadata"}
	}
	if cmp.Or(body.Scope, e.Scope) != e.Scope {
		return invalid("scope", "every key sees all of its owner's environments, so it is organization")
	}
	e.Name = *cmp.Or(body.Name, &e.Name)
	if err := cmp.Or(patch("description", body.Description, &e.Description), patch("sandbox", body.Sandbox, &e.Sandbox)); err != nil {
		return err
	}
	if err := cmp.Or(checkText("name", e.Name, 1, maxName), checkText("description", *cmp.Or(e.Description, new("")), 0, maxDescription),
		e.Config.patch(body.Config), e.Sandbox.check()); err != nil {
		return err
	}
	mixin, err := e.mixin(nil, nil)
	if err != nil || mixin.Spec == nil {
		return err
	}
	shell, err := s.host.LoadKit(ctx, "shell")
	if err != nil {
		return err
	}
	if _, err := s.host.CheckKits(ctx, []kit.Source{shell, mixin}, nil); err != nil {
		return invalidBecause("config", err)
	}
	return nil
}

func (s *Service) archiveEnvironment(r *http.Request) (Environment, error) {
	if e, err := s.environment(r.Context(), r.PathValue("id")); err != nil {
		return e, err
	}
	return s.environments().change(r.Context(), r.PathValue("id"), func(e *Environment) error {
		e.archive()
		return nil
	})
}

func (s *Service) deleteEnvironment(r *http.Request) (DeletedEnvironment, error) {
	e, err := s.environment(r.Context(), r.PathValue("id"))
	if err == nil {
		err = s.environments().remove(r.Context(), e.ID)
	}
	return DeletedEnvironment{ID: e.ID, EnvironmentID: e.ID, Type: "environment_deleted"}, err
}
