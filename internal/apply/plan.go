package apply

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"strings"

	"github.com/sbx/sbx/internal/api"
)

// What a [Step] does.
const (
	Created   = "created"
	Updated   = "updated"
	Unchanged = "unchanged"
)

// Options says where documents are applied.
type Options struct {
	Client *api.Client
	// Home tells this daemon's entries in a lock from those of others.
	Home string
	// Adopt takes over what another folder applied under the same name.
	Adopt bool
}

// Plan is documents that have passed every check that changes nothing.
type Plan struct {
	Options
	Steps []*Step

	documents []*Document
	existing  map[string][]api.Resource
}

// Step is one document's part of a plan.
type Step struct {
	Action string `json:"action"`
	Type   string `json:"type"`
	Name   string `json:"name"`
	// ID is empty until the thing exists.
	ID      string `json:"id,omitempty"`
	Version int    `json:"version,omitempty"`
	File    string `json:"file"`

	Document *Document `json:"-"`
	// Old is nil for what is new.
	Old  *api.Resource `json:"-"`
	lock *lock
}

// NewPlan reports the faults of all the documents, which are in the order of [Read].
func NewPlan(ctx context.Context, documents []*Document, options Options) (_ *Plan, err error) {
	p := &Plan{Options: options, documents: documents, existing: map[string][]api.Resource{}}
	for _, kind := range kinds() {
		if p.existing[kind], err = p.Client.Resources(ctx, kind, false); err != nil {
			return nil, err
		}
	}
	var faults []error
	locks := map[string]*lock{}
	for _, d := range documents {
		folder, err := filepath.Abs(filepath.Dir(d.File))
		if err == nil {
			folder, err = filepath.EvalSymlinks(folder)
		}
		if err == nil && locks[folder] == nil {
			locks[folder], err = readLock(folder)
		}
		if err != nil {
			return nil, err
		}
		step := &Step{Action: Created, Type: d.Kind, Name: d.Name, File: d.File, Document: d, lock: locks[folder]}
		p.Steps = append(p.Steps, step)
		if step.Old, err = p.match(d, step.lock); step.Old != nil {
			step.ID = step.Old.ID
		}
		if err == nil {
			err = p.send(ctx, step, true)
		}
		if ctx.Err() != nil || errors.Is(err, api.ErrDisconnected) {
			return nil, err
		}
		faults = append(faults, err)
	}
	return p, errors.Join(faults...)
}

// Commit carries the plan out, and gives done each step as it ends.
func (p *Plan) Commit(ctx context.Context, done func(*Step)) error {
	for _, step := range p.Steps {
		if err := p.send(ctx, step, false); err != nil {
			return err
		}
		done(step)
		if err := step.lock.record(p.Home, lockEntry{Type: step.Type, Name: step.Name, File: filepath.Base(step.File), ID: step.ID}); err != nil {
			return fmt.Errorf("the %s %s is applied, but its lock cannot be written: %w", step.Type, step.Name, err)
		}
	}
	return nil
}

// send has the daemon check a step, and unless this is a trial, carry it out.
func (p *Plan) send(ctx context.Context, step *Step, trial bool) error {
	body := maps.Clone(step.Document.Body)
	body["metadata"] = step.metadata()
	if step.Type == Deployment {
		return p.sendDeployment(ctx, step, body, trial)
	}
	result, err := p.post(ctx, step, body, trial)
	if err != nil {
		return err
	}
	if step.Version = result.Version; step.Old != nil && result.UpdatedAt.Equal(step.Old.UpdatedAt) {
		step.Action = Unchanged
	} else if step.Old != nil {
		step.Action = Updated
	}
	return nil
}

func (p *Plan) post(ctx context.Context, step *Step, body object, trial bool) (api.Resource, error) {
	path := api.ResourcePath(step.Type, step.ID)
	if trial {
		path += "?dry_run=true"
	}
	result, err := p.Client.Resource(ctx, http.MethodPost, path, body)
	if err == nil && !trial {
		step.ID = result.ID
	}
	return result, step.Document.locate(err)
}

// locate gives a refusal, which starts with its field, a place in the file.
func (d *Document) locate(err error) error {
	if _, refused := errors.AsType[*api.Error](err); !refused {
		return err
	}
	if field, why, found := strings.Cut(err.Error(), ": "); found && !strings.Contains(field, " ") {
		return d.Fault(field, errors.New(why))
	}
	return fmt.Errorf("%s: %w", d.File, err)
}

// metadata keeps the first mark, so that applying from a second checkout makes no new version.
func (s *Step) metadata() object {
	metadata := object{Mark: markOf(s.lock.folder)}
	if s.Old != nil {
		for key := range s.Old.Metadata {
			metadata[key] = nil
		}
		metadata[Mark] = s.Old.Metadata[Mark]
	}
	maps.Copy(metadata, s.Document.Body["metadata"].(object))
	return metadata
}
