package managed

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/sbx/sbx/internal/session"
	"github.com/sbx/sbx/internal/settings"
)

// Session is an agent in a sandbox of its own.
type Session struct {
	Object
	Agent         SessionAgent   `json:"agent"`
	EnvironmentID string         `json:"environment_id"`
	DeploymentID  *string        `json:"deployment_id"`
	Title         *string        `json:"title"`
	Resources     []Resource     `json:"resources"`
	VaultIDs      []string       `json:"vault_ids"`
	Status        session.Status `json:"status"`
	Usage         session.Usage  `json:"usage"`
	Stats         SessionStats   `json:"stats"`
	// Sandbox is its name for the other routes and the CLI.
	Sandbox string `json:"sandbox"`

	AsyncTools         session.Tag `json:"async_tools"`
	Budget             *struct{}   `json:"budget"`
	OutcomeEvaluations []struct{}  `json:"outcome_evaluations"`
}

// SessionStats measures a session in time.
type SessionStats struct {
	ActiveSeconds   float64 `json:"active_seconds"`
	DurationSeconds float64 `json:"duration_seconds"`
}

// SessionUpdate keeps what it leaves out.
type SessionUpdate struct {
	// Agent has new tools or MCP servers, for the next turn.
	Agent    json.RawMessage    `json:"agent,omitempty"`
	Title    json.RawMessage    `json:"title,omitempty"`
	Metadata map[string]*string `json:"metadata,omitempty"`
	Budget   json.RawMessage    `json:"budget,omitempty"`
	VaultIDs []string           `json:"vault_ids,omitempty"`
}

// DeletedSession answers a deletion.
type DeletedSession struct {
	ID   string `json:"id"`
	Type string `json:"type"`
}

type storedSession struct {
	Object
	Agent SessionAgent `json:"agent"`
	// Environment is as it was when the session began.
	Environment  Environment      `json:"environment"`
	DeploymentID *string          `json:"deployment_id"`
	Title        *string          `json:"title"`
	Resources    []storedResource `json:"resources"`
	VaultIDs     []string         `json:"vault_ids"`
	Adapter      session.Adapter  `json:"adapter"`
	// HasSandbox says that one was made. It may have been removed since.
	HasSandbox bool `json:"has_sandbox"`
}

func (s *Service) sessions() table[storedSession] { return table[storedSession]{s, "session"} }

func sessionRoutes() []Route {
	const one = "/v1/sessions/{id}"
	byID := func(do func(*Service, context.Context, string) (Session, error)) func(*Service, *http.Request) (Session, error) {
		return func(s *Service, r *http.Request) (Session, error) { return do(s, r.Context(), r.PathValue("id")) }
	}
	return slices.Concat([]Route{
		answerBody("POST /v1/sessions", "Starts a session, and its sandbox in the background", (*Service).createSession),
		answer("GET /v1/sessions", "Lists sessions", (*Service).listSessions),
		answer("GET "+one, "Shows a session, with its status and usage", byID((*Service).showSession)),
		answerBody("POST "+one, "Changes the title, the metadata, or the tools of later turns", (*Service).updateSession),
		answer("POST "+one+"/archive", "Ends a session and removes its sandbox; events and files stay", byID((*Service).archiveSession)),
		answer("DELETE "+one, "Removes a session with its sandbox and events; its files stay", (*Service).deleteSession),
	}, eventRoutes(), resourceRoutes())
}

func (s *Service) describeSession(ctx context.Context, record storedSession) (Session, error) {
	summary, err := s.engine.Summary(ctx, record.ID)
	until := time.Now()
	if summary.Status == session.Terminated {
		until = summary.UpdatedAt
	}
	shown := Session{
		Object: record.Object, Agent: record.Agent, EnvironmentID: record.Environment.ID, DeploymentID: record.DeploymentID, Title: record.Title,
		Resources: record.shownResources(), VaultIDs: record.VaultIDs, Status: summary.Status, Usage: summary.Usage, Sandbox: SandboxName(record.ID),
		Stats:      SessionStats{summary.Usage.ActiveSeconds, max(0, until.Sub(record.CreatedAt).Seconds())},
		AsyncTools: session.Tag{Type: "disabled"}, OutcomeEvaluations: []struct{}{},
	}
	if summary.UpdatedAt.After(shown.UpdatedAt) {
		shown.UpdatedAt = summary.UpdatedAt
	}
	if errors.Is(err, session.ErrNotFound) { // a deletion was cut short, and can be repeated
		shown.Status, err = session.Terminated, nil
	}
	return shown, err
}

func (s *Service) showSession(ctx context.Context, id string) (Session, error) {
	record, err := s.sessions().get(ctx, id)
	if err != nil {
		return Session{}, err
	}
	return s.describeSession(ctx, record)
}

func (s *Service) createSession(r *http.Request, request SessionRequest) (created Session, err error) {
	id := newID("sesn")
	plan, err := s.planSession(r.Context(), id, request)
	if err == nil {
		created, err = s.startSession(r.Context(), id, plan, "")
	}
	if err != nil && len(request.Resources) > 0 {
		err = cmp.Or(err, s.host.Secrets.DeleteScope(id))
	}
	return created, err
}

// startSession does not wait for the sandbox. The first turn does.
func (s *Service) startSession(ctx context.Context, id string, plan SessionPlan, deploymentID string) (Session, error) {
	record, first, err := s.checkPlan(ctx, plan)
	if err != nil {
		return Session{}, err
	}
	record.Object = Object{ID: id, Type: "session", CreatedAt: now(), UpdatedAt: now(), Metadata: plan.Metadata}
	if deploymentID != "" {
		record.DeploymentID = &deploymentID
	}
	for i := range record.Resources {
		record.Resources[i].stamp()
	}
	ctx = context.WithoutCancel(ctx)
	if err := s.admitSession(ctx, record, plan.Owner); err != nil {
		return Session{}, err
	}
	if len(first) > 0 {
		if _, err := s.engine.Send(ctx, id, first); err != nil && !errors.As(err, new(*session.Refusal)) { // its sandbox has failed already
			return Session{}, err
		}
	}
	return s.describeSession(ctx, record)
}

func (s *Service) admitSession(ctx context.Context, record storedSession, tokensOwner string) error {
	defer s.lock("new session")()
	current, err := s.host.Settings()
	if err != nil {
		return err
	}
	if most := current.Int(settings.SessionMaxLive); s.liveSessions() >= most {
		return &Error{Status: http.StatusTooManyRequests, Code: "session_rate_limited", Message: fmt.Sprintf(
			"the limit of %d sessions with a sandbox is reached; archive some, or raise the setting %s", most, settings.SessionMaxLive)}
	}
	copies := tokensOwner != record.ID && slices.ContainsFunc(record.Resources, storedResource.hasToken)
	if copies {
		err = s.host.Secrets.CopyScope(tokensOwner, record.ID)
	}
	if err == nil {
		err = s.engine.Create(ctx, record.ID)
	}
	if err == nil {
		err = s.sessions().add(ctx, "", record.ID, record.CreatedAt, record)
	}
	if err == nil {
		s.provision(ctx, record.ID)
	} else if copies {
		err = errors.Join(err, s.host.Secrets.DeleteScope(record.ID))
	}
	return err
}

// awaitSession waits for the end of the turns that are due, however long one waits for a client.
func (s *Service) awaitSession(ctx context.Context, id string) (failure string, err error) {
	if _, err := s.sessions().get(ctx, id); err != nil {
		return "", err
	}
	summary, err := s.engine.Await(ctx, id)
	if err == nil && summary.Turns == 0 && summary.Failure == "" {
		return "the session ended before its first turn had", nil
	}
	return summary.Failure, explainSession(id, err)
}

func explainSession(id string, err error) error {
	if errors.Is(err, session.ErrNotFound) {
		return notFound("session", id)
	}
	return err
}

func (s *Service) listSessions(r *http.Request) (Page[Session], error) {
	query, statuses := r.URL.Query(), readList(r, "statuses")
	for _, status := range statuses {
		if !slices.Contains([]session.Status{session.Idle, session.Running, session.Terminated, "rescheduling"}, session.Status(status)) {
			return Page[Session]{}, invalid("statuses", "each is idle, running, rescheduling or terminated")
		}
	}
	differs := func(name, value string) bool { return query.Get(name) != "" && query.Get(name) != value }
	hasStore := func(stored storedResource) bool { return !differs("memory_store_id", stored.MemoryStoreID) }
	var failed error
	page, err := list(r, s.sessions(), "", func(record storedSession) (Session, bool) {
		if differs("agent_id", record.Agent.ID) || differs("agent_version", strconv.Itoa(record.Agent.Version)) ||
			differs("deployment_id", *cmp.Or(record.DeploymentID, new(""))) || differs("memory_store_id", "") && !slices.ContainsFunc(record.Resources, hasStore) {
			return Session{}, false
		}
		shown, err := s.describeSession(r.Context(), record)
		failed = cmp.Or(failed, err)
		return shown, len(statuses) == 0 || slices.Contains(statuses, string(shown.Status))
	})
	return page, cmp.Or(err, failed)
}

func (s *Service) updateSession(r *http.Request, body SessionUpdate) (Session, error) {
	ctx, id := r.Context(), r.PathValue("id")
	record, err := s.sessions().get(ctx, id)
	if err = cmp.Or(err, checkUnsupported(nil, body.Budget)); err != nil {
		return Session{}, err
	} else if body.VaultIDs != nil && !slices.Equal(body.VaultIDs, record.VaultIDs) {
		return Session{}, invalid("vault_ids", "a session keeps its vaults; change their credentials, or start another session")
	}
	agent, err := s.updateSessionAgent(ctx, record.Agent, body.Agent)
	if err != nil {
		return Session{}, err
	}
	isNew := func(host string) bool { return !slices.Contains(record.Agent.mcpHosts(), host) }
	if opens := record.Environment.Config.Networking.AllowMCPServers; opens != nil && *opens && slices.ContainsFunc(agent.mcpHosts(), isNew) {
		return Session{}, invalid("agent.mcp_servers", "the sandbox's network rules name the servers that it began with; start another session for a new host")
	}
	event := session.Event{Input: session.Input{Type: "session.updated"}}
	record, err = s.sessions().change(ctx, id, func(record *storedSession) (err error) {
		if !isNull(body.Agent) {
			record.Agent = agent
			event.Agent, _ = json.Marshal(agent) // it was parsed from JSON
		}
		if record.Metadata, err = record.Metadata.patched(body.Metadata); body.Metadata != nil {
			event.Metadata = record.Metadata
		}
		record.UpdatedAt, event.Title = now(), body.Title
		err = cmp.Or(record.checkLive(), err, patch("title", body.Title, &record.Title))
		return cmp.Or(err, checkText("title", *cmp.Or(record.Title, new("")), 0, maxTitle))
	})
	if err == nil && (event.Agent != nil || event.Title != nil || event.Metadata != nil) {
		err = explainSession(id, s.engine.Note(ctx, id, event))
	}
	if err != nil {
		return Session{}, err
	}
	return s.describeSession(ctx, record)
}

// archiveSession may be repeated, and cuts a turn short.
func (s *Service) archiveSession(ctx context.Context, id string) (Session, error) {
	ctx = context.WithoutCancel(ctx)
	if _, err := s.sessions().get(ctx, id); err != nil {
		return Session{}, err
	}
	if err := s.engine.Terminate(ctx, id, nil); err != nil && !errors.Is(err, session.ErrNotFound) {
		return Session{}, err
	}
	if err := s.dismantle(ctx, id); err != nil {
		return Session{}, err
	}
	record, err := s.sessions().change(ctx, id, func(record *storedSession) error { record.archive(); return nil })
	if err != nil {
		return Session{}, err
	}
	return s.describeSession(ctx, record)
}

func (s *Service) deleteSession(r *http.Request) (DeletedSession, error) {
	ctx, id := context.WithoutCancel(r.Context()), r.PathValue("id")
	if _, err := s.sessions().get(ctx, id); err != nil {
		return DeletedSession{}, err
	}
	if err := s.engine.Delete(ctx, id); err != nil && !errors.Is(err, session.ErrNotFound) {
		return DeletedSession{}, err
	}
	if err := s.dismantle(ctx, id); err != nil {
		return DeletedSession{}, err
	}
	return DeletedSession{id, "session_deleted"}, s.sessions().remove(ctx, id)
}
