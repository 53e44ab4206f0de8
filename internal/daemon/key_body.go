package daemon

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"reflect"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/portspec"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/trust"
	"github.com/sbx/sbx/internal/upstream"
	"github.com/sbx/sbx/kit"
)

// vetInContext holds, in a key's request, the func(any) error that readBody calls.
type vetInContext struct{}

// vetBody takes a pointer to what a key has sent, and leaves nothing in it that the daemon takes on trust.
func (d *daemon) vetBody(r *http.Request, body any) error {
	caller, _ := callerOf(r)
	replaceCaller(reflect.ValueOf(body).Elem(), caller)
	limits, err := d.limitsOf(r.Context())
	if err != nil {
		return err
	}
	switch request := body.(type) {
	case *api.CreateRequest:
		return d.takeKits(r, request.Kits, request.KitArgs)
	case *api.SnapshotRequest: // which may replace one
		return d.limitSnapshot(r.Context(), request.Name)
	case *api.ChangeRequest:
		if err := d.limitSnapshot(r.Context(), request.Snapshot); err != nil {
			return err
		}
		if request.Add == nil {
			return d.takeKits(r, request.Kits, request.KitArgs)
		}
		added := []kit.Source{*request.Add}
		request.Add = &added[0]
		return d.takeKits(r, added, request.KitArgs)
	case *api.MountRequest:
		return limits.mounts(request.Mount)
	case *api.PortsRequest:
		mappings, _ := portspec.ParseAll(request.Ports) // the route explains a bad one
		return limits.ports(mappings)
	}
	return nil
}

// replaceCaller goes by type, so that a new kind of request needs no thought.
func replaceCaller(value reflect.Value, caller api.Caller) {
	switch {
	case !value.CanSet():
	case value.Type() == reflect.TypeOf(caller):
		value.Set(reflect.ValueOf(caller))
	case value.Type() == reflect.TypeOf(caller.Engine):
		value.Set(reflect.ValueOf(caller.Engine))
	case value.Kind() == reflect.Pointer:
		replaceCaller(value.Elem(), caller)
	case value.Kind() == reflect.Struct:
		for _, field := range value.Fields() {
			replaceCaller(field, caller)
		}
	}
}

// takeKits loads, in place, the kits that are only a reference. One that comes
// as bytes is a local kit, since nothing proves where they are from.
func (d *daemon) takeKits(r *http.Request, kits []kit.Source, args map[string]string) (err error) {
	if len(kits) > kit.MaxKits {
		return refuse(api.CodeInvalid, "use fewer", "kits: a sandbox may have %d", kit.MaxKits)
	}
	caller, _ := callerOf(r)
	current, err := d.settingsOf(caller)
	for i := 0; err == nil && i < len(kits); i++ {
		if len(kits[i].Spec) == 0 {
			kits[i], err = d.loadReference(r.Context(), current, callerVariables(r), kits[i].Reference, args)
		} else {
			err = checkSentKit(current, kits[i])
		}
		if err != nil {
			err = fmt.Errorf("kits[%d]: %w", i, err)
		}
	}
	return err
}

func checkSentKit(current *settings.Settings, source kit.Source) error {
	members, err := source.Members()
	if err != nil {
		return invalid(err)
	}
	if len(members) == 1 && source.IsBuiltin() {
		return nil
	}
	const byReference = `send only {"reference": ...}, so that the daemon fetches it`
	for _, member := range members {
		if origin := member.Source.Origin; origin.Location != "" && !filepath.IsAbs(origin.Location) && origin.Kind != kit.OriginBuiltin && origin.Kind != "" {
			return refuse(api.CodeForbidden, byReference, "an API key cannot vouch that a kit is from %.200q, as the setting %s needs", origin.Location, settings.KitAllowedSources)
		}
	}
	if !current.Bool(settings.KitAllowLocalKits) {
		return refuse(api.CodeForbidden, byReference, "a kit that is sent as bytes is a local kit, and the setting %s is false", settings.KitAllowLocalKits)
	}
	return nil
}

func (d *daemon) loadReference(ctx context.Context, current *settings.Settings, shell upstream.Variables, reference string, args map[string]string) (kit.Source, error) {
	if reference == "" {
		return kit.Source{}, refuse(api.CodeInvalid, `write it as {"reference": "shell"}`, "it has neither a reference nor a spec")
	}
	if !kit.IsRemote(reference) && filepath.Base(reference) != reference {
		return kit.Source{}, ownersAlone("read a kit from this machine")
	}
	var refused error
	source, err := kit.Load(ctx, reference, kit.LoadOptions{
		Args: args,
		Admit: func(origin kit.Origin) error {
			if origin.Location == "" || filepath.IsAbs(origin.Location) {
				refused = ownersAlone("read a kit from this machine")
			} else if err := (trust.Policy{Settings: current}).Admit(origin); err != nil {
				refused = forbidden(err)
			}
			return refused
		},
		Remote: d.kitRemote(current, shell),
	})
	if err != nil {
		return source, cmp.Or(refused, invalid(err))
	}
	return source, nil
}
