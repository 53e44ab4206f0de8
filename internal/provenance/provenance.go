// Package provenance writes and reads the SLSA statement that says where a kit
// in a registry came from.
package provenance

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sbx/sbx/internal/signature"
	"github.com/sbx/sbx/internal/version"
	"github.com/sbx/sbx/kit"
)

const (
	statementType = "https://in-toto.io/Statement/v1"
	slsaType      = "https://slsa.dev/provenance/v1"
	buildType     = "urn:sbx:kit-push:v1"
	builderID     = "urn:sbx:cli"
)

type statement struct {
	Type          string     `json:"_type"`
	Subject       []resource `json:"subject"`
	PredicateType string     `json:"predicateType"`
	Predicate     struct {
		Definition struct {
			BuildType  string `json:"buildType"`
			Parameters struct {
				Reference string `json:"reference"`
			} `json:"externalParameters"`
			Dependencies []resource `json:"resolvedDependencies"`
		} `json:"buildDefinition"`
		Run struct {
			Builder struct {
				ID      string            `json:"id"`
				Version map[string]string `json:"version"`
			} `json:"builder"`
			Metadata struct {
				Finished time.Time `json:"finishedOn"`
			} `json:"metadata"`
		} `json:"runDetails"`
	} `json:"predicate"`
}

type resource struct {
	Name        string            `json:"name,omitempty"`
	URI         string            `json:"uri,omitempty"`
	Digest      map[string]string `json:"digest"`
	Annotations map[string]any    `json:"annotations,omitempty"`
}

// Describe returns the statement for a push. It names no path of this machine.
func Describe(source kit.Source, reference string, pushed kit.Pushed, now time.Time) ([]byte, error) {
	location, _, _ := strings.Cut(pushed.Pinned, "@")
	s := statement{Type: statementType, PredicateType: slsaType}
	s.Subject = []resource{{Name: location, Digest: map[string]string{"sha256": digestOf(pushed.Manifest)}}}
	definition, run := &s.Predicate.Definition, &s.Predicate.Run
	definition.BuildType, definition.Parameters.Reference = buildType, reference
	definition.Dependencies = []resource{{Name: "kit", Digest: map[string]string{"sha256": strings.TrimPrefix(source.Digest(), "sha256:")}}}
	if commit, found := findCommit(source); found {
		definition.Dependencies = append(definition.Dependencies, resource{
			Name: "source", URI: commit.Repository, Digest: map[string]string{"gitCommit": commit.ID},
			Annotations: map[string]any{"dir": commit.Dir, "modified": commit.Modified},
		})
	}
	number, _ := version.Current()
	run.Builder.ID, run.Builder.Version = builderID, map[string]string{"sbx": number}
	run.Metadata.Finished = now.UTC().Truncate(time.Second)
	return json.Marshal(s)
}

func digestOf(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

// Record is what a statement says.
type Record struct {
	Signed bool `json:"signed"`
	// PushedAs is the reference that the kit was pushed to.
	PushedAs string    `json:"pushed_as,omitempty"`
	PushedAt time.Time `json:"pushed_at,omitzero"`
	Builder  string    `json:"builder"`
	Commit   *Commit   `json:"commit,omitempty"`
	// Statement is all of it.
	Statement json.RawMessage `json:"statement"`
}

// ErrUnsigned is the refusal of a bare statement.
var ErrUnsigned = errors.New("it is not signed")

// read returns what an attachment claims about the kit with this manifest, whoever wrote it.
func read(attachment kit.Attachment, manifest []byte) (Record, error) {
	record := Record{Signed: attachment.MediaType != kit.ProvenanceType, Statement: attachment.Content}
	if record.Signed {
		var err error
		if record.Statement, err = signature.UnverifiedStatement(attachment.Content, manifest); err != nil {
			return Record{}, err
		}
	}
	var s statement
	if json.Unmarshal(record.Statement, &s) != nil || !strings.HasPrefix(s.PredicateType, "https://slsa.dev/provenance/") {
		return Record{}, errors.New("it is not SLSA provenance")
	}
	digest := digestOf(manifest)
	if !slices.ContainsFunc(s.Subject, func(r resource) bool { return r.Digest["sha256"] == digest }) {
		return Record{}, errors.New("it is about another kit")
	}
	definition, run := s.Predicate.Definition, s.Predicate.Run
	record.PushedAs, record.PushedAt, record.Builder = definition.Parameters.Reference, run.Metadata.Finished, run.Builder.ID
	if run.Builder.ID == builderID {
		record.Builder = "sbx " + run.Builder.Version["sbx"]
	}
	for _, dependency := range definition.Dependencies {
		if id := dependency.Digest["gitCommit"]; id != "" && record.Commit == nil {
			record.Commit = &Commit{Repository: dependency.URI, ID: id}
			record.Commit.Dir, _ = dependency.Annotations["dir"].(string)
			record.Commit.Modified, _ = dependency.Annotations["modified"].(bool)
		}
	}
	return record, nil
}

// Found is a record, with the trusted signer who vouches for it or else a refusal.
type Found struct {
	Record
	Signer  signature.Result
	Refusal error
}

// Choose returns the first record about a manifest that one of signers signed,
// else the first that is signed at all, else the first. So what others attach
// later does not hide the author's.
func Choose(ctx context.Context, attachments []kit.Attachment, manifest []byte, signers []signature.Trusted, options signature.Options) (best Found, ok bool) {
	for _, attachment := range attachments {
		record, err := read(attachment, manifest)
		if err != nil {
			continue
		}
		found := Found{Record: record, Refusal: ErrUnsigned}
		if record.Signed {
			if _, found.Signer, found.Refusal = signature.VerifyStatement(ctx, attachment.Content, manifest, signers, options); found.Refusal == nil {
				return found, true
			}
		}
		if !ok || record.Signed && !best.Signed {
			best, ok = found, true
		}
	}
	return best, ok
}
