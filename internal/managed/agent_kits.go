package managed

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/sbx/sbx/internal/session"
	"github.com/sbx/sbx/kit"
)

// kitBytes is keyed by content, so that versions and agents share a kit.
func (s *Service) kitBytes() table[kit.Source] { return table[kit.Source]{s, "stored kit"} }

// reviseKits loads only the references that are new to the agent, so a tag that moves changes nothing.
func (s *Service) reviseKits(ctx context.Context, a *agentRecord, body AgentRequest) ([]kit.Source, error) {
	if err := patch("kits", body.Kits, &a.Kits); err != nil {
		return nil, err
	}
	if err := patch("kit_args", body.KitArgs, &a.KitArgs); err != nil {
		return nil, err
	}
	if a.KitArgs == nil {
		a.KitArgs = map[string]string{}
	}
	if len(a.Kits) == 0 {
		a.Kits = []string{"claude"}
	} else if len(a.Kits) >= kit.MaxKits { // one place is the environment's
		return nil, invalid("kits", "it has more than the limit of %d kits", kit.MaxKits-1)
	}
	for _, reference := range slices.Sorted(maps.Keys(body.KitSources)) {
		if !slices.Contains(a.Kits, reference) || slices.Contains(kit.Builtins(), reference) {
			return nil, invalid("kit_sources", "the key %.100q must be one of kits, and no built-in kit's name", kit.Redact(reference))
		}
	}
	sources, stored := make([]kit.Source, len(a.Kits)), map[string]string{}
	a.KitDigests = map[string]string{}
	for i, reference := range a.Kits {
		field := item("kits", i)
		err := checkText(field, reference, 1, 2048)
		if err != nil {
			return nil, err
		} else if kit.Redact(reference) != reference {
			return nil, invalid(field, "it holds a login, which every reader of the agent would see; use `sbx login`, or send the kit in kit_sources")
		}
		var sent bool
		if sources[i], sent = body.KitSources[reference]; sent {
			err = s.host.CheckSentKit(ctx, sources[i])
		} else {
			sources[i], err = s.kitOf(ctx, *a, reference)
		}
		if err != nil {
			return nil, invalidBecause(field, err)
		}
		if !slices.Contains(kit.Builtins(), reference) {
			encoded, _ := json.Marshal(sources[i]) // it has only text and bytes
			stored[reference], a.KitDigests[reference] = fmt.Sprintf("%x", sha256.Sum256(encoded)), sources[i].Digest()
		}
	}
	a.Stored = stored
	return sources, nil
}

func (s *Service) kitOf(ctx context.Context, a agentRecord, reference string) (kit.Source, error) {
	if key, stored := a.Stored[reference]; stored {
		return s.kitBytes().get(ctx, key)
	}
	return s.host.LoadKit(ctx, reference)
}

func (s *Service) storeKits(ctx context.Context, a agentRecord, sources []kit.Source) error {
	defer s.lock("stored kit")()
	for i, reference := range a.Kits {
		key, stored := a.Stored[reference]
		if !stored {
			continue
		}
		_, err := s.kitBytes().get(ctx, key)
		if hasStatus(err, http.StatusNotFound) {
			err = s.kitBytes().add(ctx, "", key, now(), sources[i])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// agentKits returns a version's kits and their arguments. Built-in kits are this binary's.
func (s *Service) agentKits(ctx context.Context, id string, version int) ([]kit.Source, map[string]string, error) {
	a, err := s.agentAt(ctx, id, version)
	if err != nil {
		return nil, nil, err
	}
	sources := make([]kit.Source, len(a.Kits))
	for i, reference := range a.Kits {
		if sources[i], err = s.kitOf(ctx, a, reference); err != nil {
			return nil, nil, err
		}
	}
	return sources, a.KitArgs, nil
}

// checkRunnable refuses kits that may not run, and settings that their adapter could not enforce.
func (s *Service) checkRunnable(ctx context.Context, at string, a AgentSettings, sources []kit.Source, args map[string]string) error {
	plan, err := s.host.CheckKits(ctx, sources, args)
	if err != nil {
		return invalidBecause(below(at, "kits"), err)
	}
	if err := a.config().Check(session.AdapterFor(plan.Command(false, nil))); err != nil {
		return invalid(below(at, "tools"), "%v; leave that out, or use the claude kit", err)
	}
	return nil
}
