package daemon

import "context"

type keyInContext struct{}

// asKey marks work as that of an API key, or of a session. Either gets no more
// of this machine than the owner's settings allow.
func asKey(ctx context.Context, name string) context.Context {
	return context.WithValue(ctx, keyInContext{}, name)
}

type actorInContext struct{}

// asActor names who does the work, for the timeline. It grants nothing.
func asActor(ctx context.Context, actor string) context.Context {
	return context.WithValue(ctx, actorInContext{}, actor)
}

// actorOf is "daemon" for work that no request asked for.
func actorOf(ctx context.Context) string {
	if actor, named := ctx.Value(actorInContext{}).(string); named {
		return actor
	}
	return "daemon"
}

// keyOf is empty for the owner's own commands.
func keyOf(ctx context.Context) string {
	name, _ := ctx.Value(keyInContext{}).(string)
	return name
}
