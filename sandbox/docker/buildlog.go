package docker

import (
	"fmt"
	"strings"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/sandbox"
)

const (
	shortIDLength = 12
	// What a buildLog keeps of a step's output.
	maxLineBytes = 2048
	maxTailLines = 20
	maxImageIDs  = 4096
)

// buildLog follows the text of the classic builder, in which the engine's
// words are mixed with whatever the steps print.
type buildLog struct {
	report  func(sandbox.Progress)
	partial string
	step    string
	tail    []string
	// images holds the short ID of each step's result.
	images []string
}

func (l *buildLog) write(text string) {
	// The engine colours standard error.
	if inner, found := strings.CutPrefix(text, "\x1b[91m"); found {
		text = strings.TrimSuffix(inner, "\x1b[0m")
	} else if strings.HasPrefix(text, " ---> ") || strings.HasPrefix(text, "Removing intermediate container ") {
		l.flush() // the step's last line may have no end
	}
	for piece := range strings.Lines(text) {
		l.partial += piece[:min(len(piece), maxLineBytes-len(l.partial))]
		if strings.HasSuffix(piece, "\n") {
			l.flush()
		}
	}
}

func (l *buildLog) flush() {
	line := strings.ToValidUTF8(strings.TrimRight(l.partial, "\r\n"), "")
	l.partial = ""
	var number, count int
	if note, found := strings.CutPrefix(line, " ---> "); found {
		if len(note) == shortIDLength && len(l.images) < maxImageIDs {
			l.images = append(l.images, note)
		}
	} else if _, err := fmt.Sscanf(line, "Step %d/%d :", &number, &count); err == nil {
		l.step, l.tail = plaintext.Line(line), nil
		l.say(sandbox.ProgressStep, l.step)
	} else if line != "" && !isBookkeeping(line) {
		l.tail = append(l.tail[max(0, len(l.tail)-maxTailLines+1):], plaintext.Line(line))
		l.say(sandbox.ProgressOutput, line)
	}
}

func isBookkeeping(line string) bool {
	return strings.HasPrefix(line, "Removing intermediate container ") ||
		strings.HasPrefix(line, "Successfully built ") || strings.HasPrefix(line, "Successfully tagged ")
}

func (l *buildLog) say(kind sandbox.ProgressKind, text string) {
	if l.report != nil {
		l.report(sandbox.Progress{Kind: kind, Text: text})
	}
}

// failure names the step that was running, with its last output.
func (l *buildLog) failure(cause error) error {
	text := plaintext.Line(cause.Error())
	if _, code, found := strings.Cut(text, "' returned a non-zero code: "); found {
		text = "exit status " + code
	}
	lines := append([]string{fmt.Sprintf("%s: %s", l.step, text)}, l.tail...)
	return hint.With(fmt.Errorf("the build failed at %s", strings.Join(lines, "\n  ")),
		"correct that step of the Dockerfile; it uses the engine's network, not the sandbox's proxy")
}
