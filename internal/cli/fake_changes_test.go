package cli

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/sandbox"
)

func fakePorts(plan *kit.Plan) (ports []api.Port) {
	for i, port := range plan.Ports {
		ports = append(ports, api.Port{HostIP: "127.0.0.1", HostPort: 49152 + i, SandboxPort: port.Container, Protocol: "tcp4", Name: port.Name})
	}
	return ports
}

func (f *fakeDaemon) reviewChange(box *api.SandboxDetail, request api.ChangeRequest) (review api.Review, kits []kit.Source, err error) {
	var plan *kit.Plan
	if kits = request.Kits; request.Add == nil {
		plan, err = kit.Compose(kits, kit.ComposeOptions{Args: request.KitArgs, Remembered: box.Plan.GivenArgs()})
	} else {
		plan, err = kit.Add(box.Kits, box.Plan, *request.Add, request.KitArgs)
		kits = append(slices.Clone(box.Kits), *request.Add)
	}
	if err != nil {
		return review, nil, err
	}
	review = f.reviewPlan(plan, request.Consent)
	review.Changes = kit.Diff(box.Plan, plan)
	return review, kits, nil
}

func (f *fakeDaemon) routeChanges() {
	route(f, "POST /v1/sandboxes/{name}/reviews", func(r *http.Request, request api.ChangeRequest) any {
		review, _, err := f.reviewChange(f.box(r), request)
		if err != nil {
			return &api.Error{Code: api.CodeInvalid, Message: err.Error()}
		}
		return review
	})
	f.mux.HandleFunc("POST /v1/sandboxes/{name}/changes", func(w http.ResponseWriter, r *http.Request) {
		f.mu.Lock()
		defer f.mu.Unlock()
		var request api.ChangeRequest
		_ = json.NewDecoder(r.Body).Decode(&request)
		box, events := f.box(r), json.NewEncoder(w)
		_ = events.Encode(api.Event{Progress: &sandbox.Progress{Kind: sandbox.ProgressStep, Text: "Recreating"}})
		if request.Template == "endless" {
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
			f.record("roll back %s", box.Name)
			return
		}
		review, kits, _ := f.reviewChange(box, request)
		box.Plan, box.Kits, box.Digest, box.Credentials = review.Plan, kits, review.Digest, review.Credentials
		box.Agent, box.Ports, box.MemoryBytes = box.Plan.Agent, fakePorts(box.Plan), cmp.Or(request.MemoryBytes, box.MemoryBytes)
		var names []string
		for _, info := range box.Plan.Kits {
			names = append(names, info.Name)
		}
		f.record("change %s kits=%s args=%v consent=%t", box.Name, names, box.Plan.GivenArgs(), request.Consent == review.Digest)
		_ = events.Encode(api.Event{Sandbox: &box.Sandbox})
	})
}
