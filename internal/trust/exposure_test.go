package trust

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/kittest"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/signature/sigstoretest"
)

func TestExposureFindsKeysThatASandboxCanReplace(t *testing.T) {
	top, key := t.TempDir(), string(sigstoretest.NewKey(t).PublicPEM())
	kittest.WriteFiles(t, top, map[string]string{"work/keys/team.pub": key, "work-2/team.pub": key})
	check(t, os.Symlink("work/keys/team.pub", filepath.Join(top, "inward.pub")))
	check(t, os.Symlink("../work-2", filepath.Join(top, "work/outward")))
	for name, exposed := range map[string]bool{"work/keys/team.pub": true, "inward.pub": true, "work/outward/team.pub": true, "work-2/team.pub": false} {
		policy := policyWith(t, settings.KitTrustedSigners, fmt.Sprintf(`[{"key": %q}]`, filepath.Join(top, name)))
		warnings := Exposure(policy.Settings, filepath.Join(top, "work"))
		if strings.Contains(fmt.Sprint(warnings), name) != exposed {
			t.Errorf("%s: %q", name, warnings)
		}
	}
}
