package safegit_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/checkout"
	"github.com/sbx/sbx/internal/safegit"
)

func TestAnExportClonesAsItsRepositoryDoesAndHoldsNothingPrivate(t *testing.T) {
	const twoCommits = "git init -q -b main $0; (cd $0; for n in 1 2; do echo $n > file; git add .; git commit -qm c$n; done);"
	upstream := strings.ReplaceAll(twoCommits, "$0", "../up")
	own := strings.ReplaceAll(twoCommits, "$0", ".")
	for name, c := range map[string]struct{ make, want string }{
		"empty":     {"git init -q -b trunk", "trunk"},
		"detached":  {own + "git checkout -q --detach; git commit -q --allow-empty -m c3", "c3 c2 c1 2"},
		"tagged":    {own + "git tag -a -m one v1 HEAD~; git branch other", "main c2 c1 2 v1"},
		"shallow":   {upstream + "git clone -q --depth 1 file://$PWD/../up .", "main c2 2"},
		"borrowing": {upstream + "git clone -q --shared ../up .; echo 'rm -rf ../up' > ../later", "main c2 c1 2"},
		"sha256":    {"git init -q -b main --object-format=sha256; git commit -q --allow-empty -m c1", "main c1"},
		"partial": {upstream + `git -C ../up config uploadpack.allowFilter true; git clone -q --filter=blob:none file://$PWD/../up .
git remote set-url origin https://example.test/up`, "main c2 c1 2 https://example.test/up"},
		"logins": {own + `git remote add origin 'https://me:PRIVATE@example.test/a?PRIVATE'; git config http.extraHeader PRIVATE
git config branch.main.remote https://PRIVATE@example.test/b; git config remote.origin.pushurl https://PRIVATE@example.test/c
echo PRIVATE > .git/hooks/pre-push; echo PRIVATE > file; git stash -q`, "main c2 c1 2 https://example.test/a"},
	} {
		t.Run(name, func(t *testing.T) {
			top := t.TempDir()
			sh := func(script string) string {
				t.Helper()
				command := exec.Command("sh", "-ec", script)
				command.Dir = top
				command.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_AUTHOR_NAME=a", "GIT_AUTHOR_EMAIL=a@a", "GIT_COMMITTER_NAME=a", "GIT_COMMITTER_EMAIL=a@a")
				output, err := command.CombinedOutput()
				if err != nil {
					t.Fatalf("%s: %v\n%s", script, err, output)
				}
				return strings.Join(strings.Fields(string(output)), " ")
			}
			sh("mkdir mine; touch later; cd mine; " + c.make)
			if err := safegit.Repository(top+"/mine").Export(t.Context(), top+"/sent", checkout.NetworkAddress); err != nil {
				t.Fatal(err)
			}
			got := sh(`(cd mine; . ../later); cd sent; export GIT_ALLOW_PROTOCOL=file; git fsck 2>/dev/null >&2
git branch --show-current; git log --format=%s 2>/dev/null || :; git cat-file blob HEAD:file 2>/dev/null || :; git tag; git config remote.origin.url || :
grep -rl PRIVATE . || :; git cat-file --batch-all-objects --batch 2>&1 | grep -a PRIVATE || :; git clone -q --no-checkout . ../clone 2>/dev/null`)
			if got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
