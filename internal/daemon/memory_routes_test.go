package daemon

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/api"
)

func TestMemoryStoreTravelsThroughTheAPI(t *testing.T) {
	s, note := serve(t), api.MemoryNote{Path: "a b/c&d.md", Content: "text\n"}
	if _, err := s.PutMemoryNote(t.Context(), "one", note); err != nil {
		t.Fatal(err)
	}
	export, err := s.ExportMemory(t.Context(), "one")
	if err != nil {
		t.Fatal(err)
	}
	defer export.Close()
	if result, err := s.ImportMemory(t.Context(), "two", export); err != nil || result.Behind != 1 {
		t.Fatalf("import = %+v, %v", result, err)
	}
	if got, err := s.ReadMemoryNote(t.Context(), "two", note.Path, 1); err != nil || got != note {
		t.Errorf("note = %+v, %v", got, err)
	}

	// The refusal comes long before the body's end, and must still arrive.
	_, err = s.ImportMemory(t.Context(), "three", bytes.NewReader(make([]byte, 8<<20)))
	if failure, ok := errors.AsType[*api.Error](err); !ok || failure.Code != api.CodeInvalid || !strings.Contains(failure.Message, "damaged") {
		t.Errorf("a damaged import gives %v", err)
	}
	_, err = s.ExportMemory(t.Context(), "three")
	if failure, ok := errors.AsType[*api.Error](err); !ok || failure.Code != api.CodeNotFound || failure.Next == "" {
		t.Errorf("a missing store gives %v", err)
	}
}
