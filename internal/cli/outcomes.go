package cli

import (
	"cmp"
	"context"
	"strings"

	"github.com/sbx/sbx/internal/cli/output"
)

// outcome is the structured result of acting on one thing.
type outcome struct {
	Action   string `json:"action"`
	Resource string `json:"resource"`
	Name     string `json:"name"`
	ID       string `json:"id,omitempty"`
	Error    string `json:"error,omitempty"`
}

// actOnEach goes on after a failure, and fails at the end. kind starts with a capital.
func (a *app) actOnEach(ctx context.Context, kind, action string, names []string, format output.Format, act func(given string) (name, id string, err error)) error {
	outcomes, resource := []outcome{}, strings.ToLower(kind)
	var failure error
	for _, given := range names {
		name, id, err := act(given)
		switch {
		case err != nil && ctx.Err() != nil:
			return context.Cause(ctx)
		case err != nil:
			a.printError(err)
			outcomes, failure = append(outcomes, outcome{Action: "failed", Resource: resource, Name: given, Error: err.Error()}), exitStatus(exitFailure)
		case format.Structured():
			outcomes = append(outcomes, outcome{Action: action, Resource: resource, Name: name, ID: id})
		default:
			_ = a.result("%s %s %s", kind, name, action) // a closed stdout is no reason to skip the rest
		}
	}
	if format.Structured() {
		return cmp.Or(format.Encode(a.stdout, outcomes), failure)
	}
	return failure
}

func (a *app) removeEach(ctx context.Context, kind string, names []string, format output.Format, remove func(context.Context, string) (id string, err error)) error {
	return a.actOnEach(ctx, kind, "removed", names, format, func(name string) (string, string, error) {
		id, err := remove(ctx, name)
		return name, id, err
	})
}
