package cli

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/sbx/sbx/internal/envfile"
	"github.com/sbx/sbx/internal/registryauth"
	"github.com/sbx/sbx/kit"
)

// loadKits gives an order the declared kits at their pinned versions, and checks the lock.
func (c *envCreation) loadKits(ctx context.Context, o *order) error {
	flagArgs := maps.Clone(o.request.KitArgs)
	load := func(declared envfile.Kit) (kit.Source, error) {
		args := map[string]string{}
		maps.Copy(args, declared.Args)
		maps.Copy(args, flagArgs)
		source, err := c.loadKit(ctx, o.loader, c.pins.Kit(declared.Source), args)
		if err == nil {
			c.pins.SetKit(declared.Source, source)
			addKitArgs(o.request.KitArgs, flagArgs, source, declared.Args)
		}
		return source, err
	}
	var sources []kit.Source
	for _, declared := range c.Kits {
		source, err := load(declared)
		if err != nil {
			return err
		}
		sources = append(sources, source)
	}
	sources, amongKits := kit.AgentFirst(c.Agent, sources)
	if !amongKits {
		reference, err := agentReference(c.Agent)
		if err != nil {
			return err
		}
		agent, err := load(envfile.Kit{Source: reference})
		if err != nil {
			return err
		}
		sources = slices.Insert(sources, 0, agent)
	}
	o.agent, o.agentKit, o.mixins = c.Agent, &sources[0], sources[1:]
	if err := o.compose(); err != nil {
		return err
	}
	if o.plan == nil { // a flag's argument may be for a default mixin
		if err := o.addMandatory(ctx); err != nil || o.plan == nil {
			return cmp.Or(err, o.notNew)
		}
	}
	o.request.Pin = c.pins.Image(o.template, o.plan)
	return c.pins.Check()
}

// addKitArgs keeps a file's values to the kit that they stand under, and lets flags win.
func addKitArgs(all, flags map[string]string, source kit.Source, declared map[string]string) {
	members, _ := source.Members() // an oversized tree makes no plan
	for name, value := range declared {
		var takers []string
		for _, member := range members {
			h := headingOf(member.Source)
			if _, takes := h.Args[name]; takes {
				takers = append(takers, h.Name)
			}
		}
		if len(takers) == 0 { // composing says what the kit does take
			takers = []string{headingOf(source).Name}
		}
		_, forAll := flags[name]
		for _, taker := range takers {
			if _, forOne := flags[taker+"."+name]; !forAll && !forOne {
				all[taker+"."+name] = value
			}
		}
	}
}

// loadKit is [kitLoader.load] with the environment's logins ahead of the user's.
func (c *envCreation) loadKit(ctx context.Context, loader *kitLoader, reference string, args map[string]string) (kit.Source, error) {
	if len(c.logins) == 0 || slices.Contains(kit.Builtins(), reference) {
		return loader.load(ctx, reference, kit.LoadOptions{Args: args})
	}
	policy, err := loader.policy()
	if err != nil {
		return kit.Source{}, err
	}
	remote, err := c.app.kitRemote(false)
	if err != nil {
		return kit.Source{}, err
	}
	usual := remote.RegistryLogin
	remote.RegistryLogin = func(ctx context.Context, host string) (username, password string, ok bool, err error) {
		spelt, _ := registryauth.Host(host) // no login has an unusable name
		for _, login := range c.logins {
			if login.Registry.Host == spelt {
				return registryauth.Username(*login.Registry), login.Value, true, nil
			}
		}
		return usual(ctx, host)
	}
	source, err := kit.Load(ctx, reference, kit.LoadOptions{Args: args, Remote: remote, Admit: policy.Admit})
	if err != nil {
		return kit.Source{}, err
	}
	return source, policy.Check(ctx, source)
}
