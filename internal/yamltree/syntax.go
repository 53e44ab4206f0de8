package yamltree

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"sort"
	"strings"
	"unicode/utf8"

	"gopkg.in/yaml.v3"
)

// readDocuments returns the first two documents that hold anything.
func readDocuments(text []byte) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for len(documents) < 2 {
		document := new(yaml.Node)
		if err := decoder.Decode(document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if len(document.Content) == 1 && document.Content[0].ShortTag() != "!!null" {
			documents = append(documents, document)
		}
	}
	return documents, nil
}

// Written returns the documents of valid text with their aliases unexpanded.
func Written(text []byte) []*yaml.Node {
	documents, _ := readDocuments(text)
	return documents
}

// locateSyntaxError finds the shortest start of text that fails as the whole
// does. The library gives no column, and its line is often only that of the
// enclosing block.
func locateSyntaxError(text []byte, err error) Fault {
	failsAlike := func(end int) bool {
		_, other := readDocuments(text[:end])
		return other != nil && other.Error() == err.Error()
	}
	starts := []int{0}
	for line := range bytes.Lines(text) {
		starts = append(starts, starts[len(starts)-1]+len(line))
	}
	index := sort.Search(len(starts)-2, func(i int) bool { return failsAlike(starts[i+1]) })
	start := starts[index]
	line := bytes.TrimSuffix(text[start:starts[index+1]], []byte("\n"))

	offset := len(line) - len(bytes.TrimLeft(line, " "))
	// Each probe parses the text again, which a huge file does not deserve.
	const maxProbedBytes = 128 << 10
	if len(text) <= maxProbedBytes {
		if found := sort.Search(len(line), func(i int) bool { return failsAlike(start + i + 1) }); found < len(line) {
			offset = found
		}
	}
	if fault, found := pastingFault(text[:starts[min(index+2, len(starts)-1)]], starts[max(index-1, 0)]); found {
		return fault
	}
	return Fault{Line: index + 1, Column: utf8.RuneCount(line[:offset]) + 1, Message: explain(err, line)}
}

// pastingFault finds what copying from a page leaves behind: a fence at the
// start, or a no-break space after the offset near. YAML takes either for text,
// so it trips on another line.
func pastingFault(text []byte, near int) (Fault, bool) {
	if bytes.HasPrefix(text, []byte("```")) {
		return Fault{Line: 1, Column: 1, Message: "invalid YAML: this is a Markdown fence; remove both ``` lines"}, true
	}
	match := regexp.MustCompile(`(?m)^[ -]*(?:[\w.-]+:)?(\x{A0})`).FindSubmatchIndex(text[near:])
	if match == nil {
		return Fault{}, false
	}
	return Fault{
		Line: bytes.Count(text[:near+match[0]], []byte("\n")) + 1, Column: match[2] - match[0] + 1,
		Message: "invalid YAML: this is a no-break space (U+00A0), as in text copied from a web page; type a plain space",
	}, true
}

func explain(err error, line []byte) string {
	reason := strings.TrimPrefix(err.Error(), "yaml: ")
	if strings.HasPrefix(reason, "line ") {
		_, reason, _ = strings.Cut(reason, ": ")
	}
	advice := "check the indentation, quotes and brackets here"
	switch {
	case bytes.HasPrefix(bytes.TrimLeft(line, " "), []byte("\t")):
		advice = "indent with spaces, not tabs"
	case bytes.Contains(line, []byte("${{")) && strings.Contains(reason, "expected ','"):
		advice = "inside [ ] or { }, put quotes around a placeholder"
	case strings.Contains(reason, "mapping values are not allowed"):
		advice = `check the indentation, and put quotes around text that holds ": "`
	case strings.Contains(reason, "alphabetic or numeric"), strings.Contains(reason, "unknown anchor"):
		advice = `put quotes around text that starts with "*" or "&"`
	case strings.Contains(reason, "cannot start any token"):
		advice = "put quotes around the value"
	}
	return "invalid YAML: " + reason + "; " + advice
}
