package secret

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sbx/sbx/internal/hint"
)

func sourceIn(home string, source Source) *Source {
	source.Env = append(source.Env, "HOME="+home, "PATH="+home+":"+os.Getenv("PATH"))
	return &source
}

func TestSourceRunsOnlyWhenResolvedAndIsKeptSecret(t *testing.T) {
	folder, home := t.TempDir(), t.TempDir()
	t.Setenv("NOT_KEPT", "leaked")
	store := open(folder, "file")
	defer store.Close()
	source := sourceIn(home, Source{Command: `echo >> runs; echo " $OP_KEY$NOT_KEPT"`, Refresh: time.Hour, Env: []string{"OP_KEY=hunter2"}})
	must(t, store.Put(acme, Content{Source: source}))
	entries, err := store.List()
	must(t, err)
	if _, err := store.Get(acme); err == nil || entries[0].Source != "command" || exists(filepath.Join(home, "runs")) {
		t.Fatalf("Get gave %v and List %+v, or one ran the source", err, entries)
	}
	for range 3 {
		if value, err := store.Lookup(t.Context(), "box", "acme"); value != "hunter2" || err != nil {
			t.Fatalf("got %q, %v", value, err)
		}
	}
	if runs, _ := os.ReadFile(filepath.Join(home, "runs")); len(runs) != 1 {
		t.Errorf("%d runs", len(runs))
	}
	expectNoTrace(t, folder, "hunter2")
	must(t, store.Put(acme, Content{Source: source, Value: "stale", Expires: time.Now().Add(-time.Minute)}))
	if value, _ := store.Resolve(t.Context(), acme); value != "hunter2" {
		t.Errorf("an expired first value gave %q", value)
	}
}

func TestFailedSourceRepeatsNothingThatItPrinted(t *testing.T) {
	for command, want := range map[string]string{
		"echo hunter2; echo hunter2 sealed >&2; exit 3": "exit status 3",
		"printf 'hunter2\\nhunter2'":                    "more than one line",
		"true":                                          "empty",
		"yes hunter2":                                   "more than 64 KiB",
		`echo '{"token":"hunter2","expires_at":"May"}'`: "RFC 3339",
	} {
		_, _, err := sourceIn(t.TempDir(), Source{Command: command}).Fetch(t.Context(), Entry{Key: acme})
		var failed *SourceError
		if !errors.As(err, &failed) || !strings.Contains(err.Error(), want) {
			t.Fatalf("%s: %v", command, err)
		}
		if all := fmt.Sprintf("%v %#v %s %s %s", err, err, failed.Public(), failed.Hint(), failed.Stderr()); strings.Contains(all, "hunter2") {
			t.Errorf("%s: %s", command, all)
		}
	}
}

func TestReferences(t *testing.T) {
	home := t.TempDir()
	for _, program := range []string{"op", "aws"} {
		must(t, os.WriteFile(filepath.Join(home, program), []byte("#!/bin/sh\necho "+program+" \"$@\""), 0o700))
	}
	const secretARN, parameterARN = "arn:aws:secretsmanager:eu-west-1:1:secret:a-b", "arn:aws:ssm:us-east-2:1:parameter/a/b"
	for ref, want := range map[string]string{
		"op://My $(Work)/a/b": "op read --no-newline op://My $(Work)/a/b",
		secretARN:             "aws secretsmanager get-secret-value --secret-id " + secretARN + " --region eu-west-1 --query SecretString --output text",
		parameterARN:          "aws ssm get-parameter --name " + parameterARN + " --with-decryption --region us-east-2 --query Parameter.Value --output text",
	} {
		if got, _, err := sourceIn(home, Source{Ref: ref}).Fetch(t.Context(), Entry{}); got != want || err != nil {
			t.Errorf("%s: got %q, %v", ref, got, err)
		}
	}
	for _, ref := range []string{"hunter2", "op://hunter2/b", "op://hunter2//c", "op://hunter2/b/c\n", "arn:aws:s3:::hunter2", "arn:aws:ssm:--x:1:parameter/hunter2"} {
		if err := sourceIn(home, Source{Ref: ref}).Check(); hint.Of(err) == "" || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", ref, err)
		}
	}
}

func TestSourceKeepsOnlyTheVariablesOfItsProgram(t *testing.T) {
	got := Source{Ref: "op://a/b/c"}.Relevant([]string{"PATH=/bin", "PATHS=x", "OP_SESSION_me=1", "AWS_PROFILE=x", "OPENAI_API_KEY=x"})
	if !slices.Equal(got, []string{"PATH=/bin", "OP_SESSION_me=1"}) {
		t.Error(got)
	}
}
