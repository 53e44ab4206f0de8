package secret

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/secret/internal/fetch"
)

const (
	// sourceTimeout leaves time to approve a password manager's prompt.
	sourceTimeout = time.Minute
	maxSourceSize = 64 << 10
)

// Source is a way to get a value on the host when it is needed. It is stored
// as secretly as a value, since its variables may hold keys; what it gives is
// kept in memory only.
type Source struct {
	// Command is a line for /bin/sh that prints the value.
	Command string `json:"command,omitempty"`
	// Ref, in place of Command, is op://VAULT/ITEM/FIELD, or the ARN of a secret
	// in AWS Secrets Manager or of a parameter in Systems Manager.
	Ref string `json:"ref,omitempty"`
	// Refresh is the longest that a value is used, unless it states an earlier
	// expiry. Zero fetches one for each use.
	Refresh time.Duration `json:"refresh_ns,omitempty"`
	// Env is the program's whole environment; see [Source.Relevant]. Its HOME
	// is the working directory.
	Env []string `json:"env"`
}

func (s Source) kind() string {
	if s.Ref != "" {
		return "ref"
	}
	return "command"
}

// Check reports whether s is well formed, and runs nothing.
func (s Source) Check() error {
	_, err := s.encode()
	return err
}

func (s Source) encode() (string, error) {
	if _, err := s.program(); err != nil {
		return "", err
	}
	text, err := json.Marshal(s)
	if len(text) > maxSourceSize {
		return "", hint.With(fmt.Errorf("the source and its variables are longer than %d KiB", maxSourceSize>>10), "put the command in a script")
	}
	return string(text), err
}

func (s Source) program() (p fetch.Program, err error) {
	p = fetch.Program{Args: []string{"/bin/sh", "-c", "--", s.Command}, Env: s.Env, Folder: fetch.Getenv(s.Env, "HOME"), Timeout: sourceTimeout}
	switch {
	case (strings.TrimSpace(s.Command) == "") == (s.Ref == ""):
		err = hint.With(errors.New("a source is either a command or a reference"), "give --command or --ref some text")
	case s.Refresh < 0:
		err = hint.With(errors.New("the time between refreshes is negative"), "write it like 55m")
	case !filepath.IsAbs(p.Folder):
		err = hint.With(errors.New("a source runs in your home folder, and HOME names none"), "set HOME to an absolute path")
	case s.Ref != "":
		p.Args, err = refArguments(s.Ref)
	}
	return p, err
}

// Fetch runs the source once. The expiry is zero unless the output states one.
// A failure of the run is a [*SourceError] about entry.
func (s Source) Fetch(ctx context.Context, entry Entry) (value string, expires time.Time, err error) {
	program, err := s.program()
	if err != nil {
		return "", expires, err
	}
	stdout, stderr, err := program.Run(ctx)
	answer, malformed := fetch.Parse(stdout, time.Now())
	value, unusable := CleanValue([]byte(answer.Value))
	unusable = cmp.Or(malformed, unusable)
	switch {
	case err != nil:
	case unusable != nil:
		err = fmt.Errorf("its output is of no use: %w", unusable)
	case program.Args[0] == awsProgram && value == "None":
		err = errors.New("the secret has no text, and a binary one cannot be used")
	default:
		return value, answer.Expires, nil
	}
	complaint := string(stderr)
	if value != "" {
		complaint = strings.ReplaceAll(complaint, value, "(the value)")
	}
	entry.Source = s.kind()
	return "", expires, &SourceError{entry, err, func() string { return complaint }}
}

// SourceError means that a source gave no value. Its text holds nothing that
// the program printed.
type SourceError struct {
	entry  Entry
	cause  error
	stderr func() string // a function, so that no formatting verb prints it
}

func (e *SourceError) Error() string {
	what := map[string]string{"command": "command", "ref": "reference"}[e.entry.Source]
	return fmt.Sprintf("the %s for the secret %s failed: %v", what, e.entry.Name(), e.cause)
}

// Hint is the user's next step.
func (e *SourceError) Hint() string {
	command := "set " + e.entry.Service
	if e.entry.Kind == KindCustom {
		command = "set-custom"
	}
	return fmt.Sprintf("sign in to its source again, or repeat `sbx secret %s` with --show-error to see why", command)
}

// Public is what a sandbox may be told.
func (e *SourceError) Public() string {
	return fmt.Sprintf("the secret for %s could not be fetched; on the host, %s", e.entry.Name(), e.Hint())
}

// Stderr is the start of the program's standard error. It may hold secrets:
// show it only to a user who asks for it.
func (e *SourceError) Stderr() string { return e.stderr() }

func (s *Store) resolve(ctx context.Context, keys ...Key) (string, error) {
	entry, text, err := s.first(keys...)
	if err != nil || entry.Source == "" {
		return text, err
	}
	return s.fetched.Get(ctx, entry.Slot.Name, entry.Refresh, func(ctx context.Context) (answer fetch.Answer, err error) {
		var source Source
		if json.Unmarshal([]byte(text), &source) != nil {
			return answer, &readError{entry.describe(), entry.Slot.Kind, errors.New("its source is damaged")}
		}
		answer.Value, answer.Expires, err = source.Fetch(ctx, entry.describe())
		return answer, err
	})
}
