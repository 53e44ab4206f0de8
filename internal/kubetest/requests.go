package kubetest

import (
	"bytes"
	"encoding/json"
	"os"
	"path"
	"slices"
	"testing"
)

// audited returns the audit log's lines for a namespace's service accounts.
func (c *Cluster) audited(namespace string) [][]byte {
	if c.Real {
		panic("kubetest: a real cluster's audit log cannot be read")
	}
	log, err := os.ReadFile(c.path("audit.log"))
	if err != nil {
		panic(err)
	}
	user := []byte(`"user":{"username":"system:serviceaccount:` + namespace + `:`)
	return slices.DeleteFunc(slices.Collect(bytes.Lines(log)), func(line []byte) bool {
		return !bytes.Contains(line, user) || !bytes.HasSuffix(line, []byte("\n"))
	})
}

// Requests counts the API requests so far of a namespace's service accounts.
func (c *Cluster) Requests(namespace string) int { return len(c.audited(namespace)) }

// Asked returns each kind of those requests once, sorted, such as "get pods/exec".
func (c *Cluster) Asked(t testing.TB, namespace string) (kinds []string) {
	t.Helper()
	for _, line := range c.audited(namespace) {
		var event struct {
			Verb      string
			ObjectRef struct{ Resource, Subresource string }
		}
		if err := json.Unmarshal(line, &event); err != nil {
			t.Fatal(err)
		}
		kinds = append(kinds, event.Verb+" "+path.Join(event.ObjectRef.Resource, event.ObjectRef.Subresource))
	}
	slices.Sort(kinds)
	return slices.Compact(kinds)
}
