package apply

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"

	"github.com/sbx/sbx/internal/api"
)

// lookUp prefers what this run applies. In a trial, that may have no ID yet.
func (p *Plan) lookUp(d *Document, field, kind, wanted string) (id string, version int, err error) {
	if i := slices.IndexFunc(p.Steps, func(s *Step) bool { return s.Type == kind && (s.Name == wanted || s.ID == wanted) }); i >= 0 {
		return p.Steps[i].ID, p.Steps[i].Version, nil
	}
	found, err := Find(p.existing[kind], kind, wanted)
	if api.HasCode(err, api.CodeNotFound) {
		err = errors.New(err.Error() + "; apply its file with this one")
	}
	if err != nil {
		return "", 0, d.Fault(field, err)
	}
	return found.ID, found.Version, nil
}

func (p *Plan) sendDeployment(ctx context.Context, step *Step, body object, trial bool) error {
	d := step.Document
	written, isObject := body["agent"].(object)
	if !isObject {
		written = object{"type": "agent", "id": body["agent"]}
	}
	agent, version, agentErr := p.lookUp(d, "agent", Agent, written["id"].(string))
	environment, _, err := p.lookUp(d, "environment_id", Environment, body["environment_id"].(string))
	checked, checkErr := p.Client.Resource(ctx, http.MethodPost, api.ResourcePath(Deployment, "check"), body)
	if err = errors.Join(agentErr, err, d.locate(checkErr)); err != nil {
		return err
	}
	for _, field := range []string{"timeout_seconds", "retries"} { // so that one which is left out goes back to its default
		body[field] = checked.Fields[field]
	}
	reference := maps.Clone(written)
	reference["id"] = agent
	setDefault(reference, "version", version)
	body["agent"], body["environment_id"] = reference, environment

	changed, isPaused := step.Old == nil || !covers(step.Old.Fields, body), step.Old != nil && step.Old.Status == "paused"
	wantPaused := *cmp.Or(d.paused, &isPaused)
	if step.Old != nil {
		step.Action = map[bool]string{true: Updated, false: Unchanged}[changed || isPaused != wantPaused]
	}
	if trial {
		return nil
	}
	// In this order, no schedule of a paused deployment is live even for a moment.
	if step.Old == nil {
		body["paused"] = wantPaused
	} else if wantPaused && !isPaused {
		_, err = p.Client.Resource(ctx, http.MethodPost, api.ResourcePath(Deployment, step.ID)+"/pause", nil)
	}
	if err == nil && changed {
		_, err = p.post(ctx, step, body, false)
	}
	if err == nil && isPaused && !wantPaused {
		_, err = p.Client.Resource(ctx, http.MethodPost, api.ResourcePath(Deployment, step.ID)+"/unpause", nil)
	}
	return err
}

// covers reports whether an answer has all that a request says. The answer may have more, such as defaults.
func covers(have, want any) bool {
	switch want := want.(type) {
	case nil:
		return len(listOf(have)) == 0
	case object:
		fields, isObject := have.(object)
		for key, value := range want {
			isObject = isObject && covers(fields[key], value)
		}
		return isObject
	case []any:
		return slices.EqualFunc(listOf(have), want, covers)
	}
	first, _ := json.Marshal(have) // which makes 1 and 1.0 alike
	second, _ := json.Marshal(want)
	return string(first) == string(second)
}
