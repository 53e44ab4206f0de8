package daemon

import (
	"slices"
	"testing"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/event"
	"github.com/sbx/sbx/policy"
)

func TestRuleChangesAreEvents(t *testing.T) {
	s := serve(t)
	for range 2 { // the second changes nothing
		if _, err := s.AddRule(t.Context(), api.RuleRequest{Effect: policy.Deny, Resources: []string{"a.test", "b.test"}}); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := s.RemoveRules(t.Context(), api.RuleRemoval{Resources: []string{"b.test"}}); err != nil {
		t.Fatal(err)
	}
	var seen []string
	err := s.Events(t.Context(), api.EventQuery{}, func(e event.Event) error {
		seen = append(seen, string(e.Type)+" "+string(e.Action)+" "+e.Detail)
		return nil
	})
	if want := []string{"rule created deny a.test,b.test", "rule removed deny b.test"}; err != nil || !slices.Equal(seen, want) {
		t.Errorf("events = %q, %v", seen, err)
	}
}
