// Package output prints results as a table, JSON or YAML.
package output

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"unicode"

	"gopkg.in/yaml.v3"

	"github.com/sbx/sbx/internal/plaintext"
)

// Format is a way to print a result. It can be the value of a flag.
type Format string

// The formats. The zero Format is a table too.
const (
	Table Format = "table"
	JSON  Format = "json"
	YAML  Format = "yaml"
)

// Set reads the format's name.
func (f *Format) Set(name string) error {
	switch chosen := Format(name); chosen {
	case Table, JSON, YAML:
		*f = chosen
		return nil
	case "text": // as Docker's sbx spells it for some commands
		*f = Table
		return nil
	}
	return errors.New("choose table, json or yaml")
}

func (f Format) String() string { return string(f) }

// Type names the flag's value in help.
func (Format) Type() string { return "format" }

// Structured reports whether the format is for programs.
func (f Format) Structured() bool { return f == JSON || f == YAML }

// Encode writes value, with the keys of its JSON tags in either structured format.
func (f Format) Encode(w io.Writer, value any) error {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return err
	}
	if f != YAML {
		_, err := io.WriteString(w, escapeControls(encoded.String()))
		return err
	}
	var plain any
	decoder := json.NewDecoder(&encoded)
	decoder.UseNumber()
	if err := decoder.Decode(&plain); err != nil {
		return err
	}
	yamlEncoder := yaml.NewEncoder(w)
	yamlEncoder.SetIndent(2)
	return errors.Join(yamlEncoder.Encode(withBareNumbers(plain)), yamlEncoder.Close())
}

// WriteLine writes value as one line of JSON, for output that does not end.
func WriteLine(w io.Writer, value any) error {
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := io.WriteString(w, escapeControls(encoded.String()))
	return err
}

// escapeControls escapes, in JSON, the characters that a terminal obeys and package json lets through.
func escapeControls(encoded string) string {
	var out strings.Builder
	for _, r := range encoded {
		if r >= 0x7f && unicode.In(r, unicode.Cc, unicode.Bidi_Control) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// withBareNumbers keeps the digits that JSON had: as floats, large counts would get exponents.
func withBareNumbers(value any) any {
	switch value := value.(type) {
	case json.Number:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: value.String()}
	case []any:
		for i, item := range value {
			value[i] = withBareNumbers(item)
		}
	case map[string]any:
		for key, item := range value {
			value[key] = withBareNumbers(item)
		}
	}
	return value
}

// List makes an empty list print as [] and never as null.
func List[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}

// WriteTable aligns rows under a header. Cells may hold untrusted text.
func WriteTable(w io.Writer, header []string, rows [][]string) error {
	var aligned strings.Builder
	table := tabwriter.NewWriter(&aligned, 0, 0, 3, ' ', 0)
	for _, row := range append([][]string{header}, rows...) {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = plaintext.Line(cell)
		}
		_, _ = io.WriteString(table, strings.Join(cells, "\t")+"\n")
	}
	_ = table.Flush() // a Builder cannot fail
	for line := range strings.Lines(aligned.String()) {
		if _, err := io.WriteString(w, strings.TrimRight(line, " \n")+"\n"); err != nil {
			return err
		}
	}
	return nil
}

// Truncate shortens text to at most limit characters, and marks the cut.
func Truncate(text string, limit int) string {
	if runes := []rune(text); len(runes) > limit {
		return string(runes[:max(limit-1, 0)]) + "…"
	}
	return text
}
