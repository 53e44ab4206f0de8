package chat

import (
	"context"
	"net/http"
	"slices"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/apply"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/kit"
)

const (
	// Mark is the key of metadata on what a chat makes.
	Mark = "sbx_chat"
	// OneTurn marks a session that is archived once its turn has ended.
	OneTurn = "one-turn"
)

type object = map[string]any

// Request describes a new session.
type Request struct {
	// Agent and Environment are names or IDs. Agent may be a built-in kit.
	Agent, Environment, Title string
	OneTurn                   bool
	// AskAlways has a built-in kit's agent, which has no policy of its own, ask before every call.
	AskAlways bool
}

// Start makes a session, and the agent and the environment if it falls back on its own.
func Start(ctx context.Context, client *api.Client, request Request, note func(string, ...any)) (api.Resource, error) {
	agents, err := client.Resources(ctx, apply.Agent, false)
	if err != nil {
		return api.Resource{}, err
	}
	toolset := object{"type": "agent_toolset_20260401"}
	agent, err := apply.Find(agents, apply.Agent, request.Agent)
	if slices.Contains(kit.Builtins(), request.Agent) && (err != nil || agent.Metadata[apply.Mark] == "") {
		agent, err = own(ctx, client, agents, apply.Agent, object{"name": request.Agent, "model": "default", "kits": []string{request.Agent}, "tools": []object{toolset}})
	} else if api.HasCode(err, api.CodeNotFound) {
		err = hint.With(err, "make it with `sbx apply`, or name a built-in kit, which `sbx kit ls` lists")
	}
	if err != nil {
		return agent, err
	}
	environment, err := chooseEnvironment(ctx, client, request.Environment, agent, note)
	if err != nil {
		return environment, err
	}
	body := object{"agent": agent.ID, "environment_id": environment.ID, "metadata": object{Mark: "open"}}
	if request.OneTurn {
		body["metadata"], body["title"] = object{Mark: OneTurn}, request.Title
	}
	if request.AskAlways && agent.Metadata[Mark] != "" {
		toolset["default_config"] = object{"permission_policy": object{"type": "always_ask"}}
		body["agent"] = object{"type": "agent_with_overrides", "id": agent.ID, "tools": []object{toolset}}
	}
	return client.Resource(ctx, http.MethodPost, api.ResourcePath("session", ""), body)
}

// own finds what an earlier chat made, or makes it.
func own(ctx context.Context, client *api.Client, all []api.Resource, kind string, body object) (api.Resource, error) {
	if i := slices.IndexFunc(all, func(r api.Resource) bool { return r.Name == body["name"] && r.Metadata[Mark] != "" }); i >= 0 {
		return all[i], nil
	}
	body["metadata"] = object{Mark: "default"}
	return client.Resource(ctx, http.MethodPost, api.ResourcePath(kind, ""), body)
}

func chooseEnvironment(ctx context.Context, client *api.Client, wanted string, agent api.Resource, note func(string, ...any)) (api.Resource, error) {
	all, err := client.Resources(ctx, apply.Environment, false)
	if err != nil {
		return api.Resource{}, err
	} else if wanted != "" {
		return apply.Find(all, apply.Environment, wanted)
	}
	var others, beside, defaults []api.Resource
	for _, e := range all {
		if e.Metadata[Mark] != "" {
			continue
		}
		if others = append(others, e); e.Name == "default" {
			defaults = append(defaults, e)
		}
		if from := e.Metadata[apply.Mark]; from != "" && from == agent.Metadata[apply.Mark] {
			beside = append(beside, e)
		}
	}
	for _, candidates := range [][]api.Resource{beside, others, defaults} {
		if len(candidates) == 1 {
			return candidates[0], nil
		}
	}
	if len(others) > 0 {
		note("Note: none of the %d environments is the default, so the session has your network policy and no packages; choose one with --environment", len(others))
	}
	return own(ctx, client, all, apply.Environment, object{"name": "default"})
}
