package managed

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
)

// ResourceUpdate gives a repository a new token.
type ResourceUpdate struct {
	AuthorizationToken string `json:"authorization_token"`
}

// DeletedResource answers a deletion.
type DeletedResource struct {
	ID                string `json:"id"`
	SessionResourceID string `json:"session_resource_id"`
	Type              string `json:"type"`
}

func resourceRoutes() []Route {
	const all, one = "/v1/sessions/{id}/resources", "/v1/sessions/{id}/resources/{resource_id}"
	return []Route{
		answerBody("POST "+all, "Puts an uploaded file in the sandbox", (*Service).addResource),
		answer("GET "+all, "Lists a session's files, repositories and memory stores", (*Service).listResources),
		answer("GET "+one, "Shows one of them", (*Service).showResource),
		answerBody("POST "+one, "Replaces a repository's token", (*Service).updateResource),
		answer("DELETE "+one, "Removes a file, or a repository's token; the clone stays", (*Service).deleteResource),
	}
}

// changeResource returns the resource as it was.
func (s *Service) changeResource(ctx context.Context, id, resourceID string, edit func(record *storedSession, at int) error) (old storedResource, err error) {
	_, err = s.sessions().change(ctx, id, func(record *storedSession) error {
		at, err := record.findResource(resourceID)
		if err = cmp.Or(err, record.checkLive()); err != nil {
			return err
		}
		old = record.Resources[at]
		return edit(record, at)
	})
	return old, err
}

func (s *Service) addResource(r *http.Request, body json.RawMessage) (Resource, error) {
	ctx, id := r.Context(), r.PathValue("id")
	added, err := readResource("", body)
	if err != nil {
		return Resource{}, err
	} else if added.Type != fileResource {
		return Resource{}, invalid("type", "only a file can be added; a session has its repositories and memory stores from the start")
	}
	file, err := s.findFile(ctx, added.FileID)
	if err != nil {
		return Resource{}, err
	}
	added.Filename = file.Filename
	added.stamp()
	record, err := s.sessions().change(ctx, id, func(record *storedSession) error {
		if len(record.Resources) >= maxResources {
			return invalid("resources", "the session has the limit of %d resources", maxResources)
		} else if slices.ContainsFunc(record.Resources, func(other storedResource) bool { return other.MountPath == added.MountPath }) {
			return invalid("mount_path", "another resource is at %s; delete that one first", added.MountPath)
		}
		record.Resources = append(record.Resources, added)
		return cmp.Or(record.checkLive(), s.checkGoing(ctx, id))
	})
	if err == nil && record.HasSandbox {
		_ = s.placeResources(ctx, id) // the next turn tries again, and reports
	}
	return added.Resource, err
}

func (s *Service) listResources(r *http.Request) (Page[Resource], error) {
	p, err := readPaging(r, "asc")
	if !r.URL.Query().Has("limit") {
		p.Limit = maxLimit
	}
	record, unread := s.sessions().get(r.Context(), r.PathValue("id"))
	if err = cmp.Or(err, unread); err != nil {
		return Page[Resource]{}, err
	}
	var all []positioned[Resource]
	position := int64(0) // it goes by time, so that a deletion moves no other
	for _, stored := range record.Resources {
		position = max(position+1, stored.CreatedAt.UnixMicro()*maxLimit)
		all = append(all, positioned[Resource]{position, stored.Resource})
	}
	return pageOf(p, all), nil
}

func (s *Service) showResource(r *http.Request) (Resource, error) {
	record, err := s.sessions().get(r.Context(), r.PathValue("id"))
	at, missing := record.findResource(r.PathValue("resource_id"))
	if err = cmp.Or(err, missing); err != nil {
		return Resource{}, err
	}
	return record.Resources[at].Resource, nil
}

func (s *Service) updateResource(r *http.Request, body ResourceUpdate) (Resource, error) {
	_, err := s.changeResource(r.Context(), r.PathValue("id"), r.PathValue("resource_id"), func(record *storedSession, at int) error {
		stored := &record.Resources[at]
		if stored.Type != repositoryResource {
			return invalid("authorization_token", "only a repository has one")
		} else if err := cmp.Or(checkToken("authorization_token", body.AuthorizationToken, 1), s.checkGoing(r.Context(), record.ID)); err != nil {
			return err
		}
		stored.token, stored.HasToken, stored.UpdatedAt = body.AuthorizationToken, true, now()
		return s.replaceTokens(record.ID, nil, []storedResource{*stored})
	})
	if err != nil {
		return Resource{}, err
	}
	s.host.SecretsChanged()
	return s.showResource(r)
}

func (s *Service) deleteResource(r *http.Request) (DeletedResource, error) {
	ctx, id := r.Context(), r.PathValue("id")
	old, err := s.changeResource(ctx, id, r.PathValue("resource_id"), func(record *storedSession, at int) error {
		if record.Resources[at].Type == memoryResource {
			return invalid("resource_id", "a session keeps its memory stores; start another without it")
		}
		err := s.replaceTokens(id, record.Resources[at:at+1], nil)
		record.Resources = slices.Delete(record.Resources, at, at+1)
		return err
	})
	if err == nil && old.HasToken {
		s.host.SecretsChanged()
	} else if err == nil && old.Placed {
		err = s.unplace(ctx, id, old)
	}
	return DeletedResource{old.ID, old.ID, "session_resource_deleted"}, err
}
