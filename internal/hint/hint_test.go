package hint

import (
	"errors"
	"fmt"
	"io/fs"
	"testing"
)

func TestHintSurvivesWrapping(t *testing.T) {
	err := fmt.Errorf("load: %w", With(fs.ErrNotExist, "create %s", "it"))
	if got := Of(err); got != "create it" {
		t.Errorf("Of = %q", got)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		t.Error("the cause was lost")
	}
	if With(nil, "x") != nil || Of(fs.ErrClosed) != "" {
		t.Error("a hint appeared from nowhere")
	}
}
