package docker

import (
	"errors"
	"strings"
	"testing"
)

func FuzzBuildLogStaysSmallAndPrintable(f *testing.F) {
	f.Add("Step 1/2 : RUN \x1b[2J\n", strings.Repeat("\x1b[91mline\r\n", 50))
	f.Add(" ---> 0123456789ab\n", strings.Repeat("é", maxLineBytes))
	f.Fuzz(func(t *testing.T, first, second string) {
		var log buildLog
		log.write(first)
		log.write(second)
		if len(log.partial) > maxLineBytes {
			t.Fatalf("holds a line of %d bytes", len(log.partial))
		}
		log.flush()
		if text := log.failure(errors.New(first)).Error(); strings.ContainsAny(text, "\x1b\r") || strings.Count(text, "\n") > maxTailLines {
			t.Fatalf("%q", text)
		}
	})
}
