//go:build linux

package account

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestLookup(t *testing.T) {
	root := t.TempDir()
	if err := errors.Join(
		os.Mkdir(root+"/etc", 0o755),
		os.WriteFile(root+"/etc/passwd", []byte("# note\nnode:x:1000:1000::/home/node:/bin/sh\nagent:x:1234:20::/home/agent:/bin/bash\nshort:x:5:6"), 0o644),
		os.WriteFile(root+"/etc/group", []byte("docker:x:99:node,agent\nstaff:x:50:\n"), 0o644),
	); err != nil {
		t.Fatal(err)
	}
	for spec, want := range map[string]string{
		"":            "{agent /home/agent /bin/bash 1234 20 [20 99]}",
		"1000:1000":   "{agent /home/agent /bin/bash 1234 20 [20 99]}",
		"1234:staff":  "{agent /home/agent /bin/bash 1234 50 [50 99]}",
		"node":        "{node /home/node /bin/sh 1000 1000 [1000 99]}",
		"short":       "{short / /bin/sh 5 6 [6]}",
		"root":        "{root /root /bin/sh 0 0 [0]}",
		"77:78":       "{77 / /bin/sh 77 78 [78]}",
		"4294967295":  `no user "4294967295"`,
		"node:absent": `no group "absent"`,
	} {
		if got := fmt.Sprint(Lookup(root, spec)); !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", spec, got, want)
		}
	}
}

func FuzzTableKeepsText(f *testing.F) {
	f.Add("a:x:1:2::/:/bin/sh\r\n\n# note")
	f.Fuzz(func(t *testing.T, text string) {
		table := ParseTable(text + "\n")
		table.user("a")
		table.memberships("a")
		if table.String() != text+"\n" {
			t.Fatalf("%q became %q", text, table)
		}
	})
}
