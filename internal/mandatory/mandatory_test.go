package mandatory

import (
	"context"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/org"
	"github.com/sbx/sbx/kit"
)

func TestVerifyGoesByBytes(t *testing.T) {
	const repository, git = "registry.example.com/team/base", "git+https://example.com/kits.git#ref="
	pin, commit := "@sha256:"+strings.Repeat("a", 64), strings.Repeat("b", 40)
	genuine, other := kit.Source{Spec: []byte("genuine")}, kit.Source{Spec: []byte("other")}
	for name, c := range map[string]struct {
		required string
		// reachable is all that can be loaded, and always holds the genuine kit.
		reachable         string
		reference, pinned string
		sent              kit.Source
		want              string
	}{
		"a folder":             {"/opt/base", "/opt/base", "/opt/base", "", genuine, ""},
		"a folder's name":      {"/opt/base", "/opt/base", "/opt/base", "", other, "does not have it"},
		"a tag's name":         {repository + ":1", repository + ":1", repository + ":1", repository + pin, other, "does not have it"},
		"a cached tag":         {repository + ":1", repository + pin, repository + ":1", repository + pin, genuine, ""},
		"a cached tag's name":  {repository + ":1", repository + pin, repository + ":1", repository + pin, other, "does not have it"},
		"another tag":          {repository + ":1", repository + pin, repository + ":2", repository + pin, genuine, "cannot be loaded"},
		"another repository":   {repository + ":1", repository + "2" + pin, repository + ":1", repository + "2" + pin, genuine, "cannot be loaded"},
		"a cached branch":      {git + "main&dir=a", git + commit + "&dir=a", git + "main&dir=a", git + commit + "&dir=a", genuine, ""},
		"another folder in it": {git + "main&dir=a", git + commit + "&dir=b", git + "main&dir=a", git + commit + "&dir=b", genuine, "cannot be loaded"},
	} {
		file := &org.File{Mixins: []org.Mixin{{Reference: c.required}}}
		plan := &kit.Plan{Kits: []kit.Info{{Reference: c.reference, Pinned: c.pinned, Digest: c.sent.Digest()}}}
		err := Verify(t.Context(), file, plan, func(_ context.Context, reference string) (kit.Source, error) {
			if reference != c.reachable {
				return kit.Source{}, kit.ErrOffline
			}
			return genuine, nil
		})
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}
