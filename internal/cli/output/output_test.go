package output

import (
	"strings"
	"testing"
)

func TestYAMLKeepsKeysAndTypes(t *testing.T) {
	var out strings.Builder
	err := YAML.Encode(&out, struct {
		Count int      `json:"the_count"`
		Name  string   `json:"name"`
		None  []string `json:"none"`
	}{12345678, "true", List[string](nil)})
	if want := "name: \"true\"\nnone: []\nthe_count: 12345678\n"; err != nil || out.String() != want {
		t.Errorf("got %q, %v; want %q", out.String(), err, want)
	}
}

func TestLinesOfJSONHoldNoControls(t *testing.T) {
	var out strings.Builder
	err := WriteLine(&out, []string{"é<\x1b\u009b\u202e"})
	if want := `["é<\u001b\u009b\u202e"]` + "\n"; err != nil || out.String() != want {
		t.Errorf("got %q, %v; want %q", out.String(), err, want)
	}
}

func TestTableCellsStayText(t *testing.T) {
	var out strings.Builder
	err := WriteTable(&out, []string{"A", "B"}, [][]string{{"é\t\x1b\n", ""}})
	if want := "A           B\né\\t\\x1b\\n\n"; err != nil || out.String() != want {
		t.Errorf("got %q, %v; want %q", out.String(), err, want)
	}
}
