package daemon

import "context"

type keyInContext struct{}

// asKey marks work as that of an API key, or of a session. Either gets no more
// of this machine than the owner's settings allow.
func asKey(ctx context.Context, name string) context.Context {
	return context.WithValue(ctx, keyInContext{}, name)
}

// keyOf is empty for the owner's own commands.
func keyOf(ctx context.Context) string {
	name, _ := ctx.Value(keyInContext{}).(string)
	return name
}
