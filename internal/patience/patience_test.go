package patience

import (
	"testing"
	"time"
)

func TestOnlyStuckWorkIsLeftBehind(t *testing.T) {
	done := false
	if !Within(time.Hour, func() { done = true }) || !done {
		t.Error("quick work was not waited for")
	}
	if Within(time.Millisecond, func() { <-t.Context().Done() }) {
		t.Error("stuck work counts as ended")
	}
}
