package e2e

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/image"
)

// tinyImage imports a few of this machine's programs as an image of the user's own.
func (e engine) tinyImage(reference string) {
	e.t.Helper()
	files := map[string]string{}
	for _, name := range []string{"sh", "cat", "mkdir"} {
		program, err := exec.LookPath(name)
		check(e.t, err)
		libraries, _ := exec.Command("ldd", program).Output() // a static one has none
		files["/bin/"+name] = program
		for _, library := range regexp.MustCompile(`/\S+`).FindAllString(string(libraries), -1) {
			files[library] = library
		}
	}
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for name, source := range files {
		content := readFile(e.t, source)
		check(e.t, writer.WriteHeader(&tar.Header{Name: name[1:], Mode: 0o755, Size: int64(len(content))}))
		_, _ = io.WriteString(writer, content)
	}
	check(e.t, writer.Close())
	answer, err := e.ImageImport(e.t.Context(), image.ImportSource{Source: &archive, SourceName: "-"}, reference, image.ImportOptions{Changes: []string{"ENV FROM_IMAGE=yes"}})
	check(e.t, err)
	_, _ = io.Copy(io.Discard, answer)
	check(e.t, answer.Close())
}

func TestSavedTemplateHoldsNothingOfItsHomeAndResetTakesOnlyItsOwn(t *testing.T) {
	t.Parallel()
	engine, prefix := openEngine(t), "sbx-test/"+strings.ToLower(rand.Text())
	base, saved := prefix+":base", prefix+":saved"
	engine.tinyImage(base)
	t.Cleanup(func() {
		for _, name := range []string{saved, base} {
			_, _ = engine.ImageRemove(context.Background(), name, image.RemoveOptions{Force: true})
		}
	})
	has := func(name string) bool {
		_, err := engine.ImageInspect(t.Context(), name)
		return err == nil
	}
	u, other := newBareUser(t, os.Getuid()), newBareUser(t, os.Getuid())
	writeFile(t, filepath.Join(u.home, ".gitconfig"), "[user]\nname = Private Person\nemail = private@example.com\n")
	writeFile(t, filepath.Join(u.work, "plan.txt"), "in-the-workspace")
	const tiny = "schemaVersion: \"2\"\nkind: sandbox\nname: tiny\nsandbox: {image: unused, entrypoint: [sh]}\n"
	key := newKey()
	u.must("create", u.kit("tiny", tiny+signInKit), ".", "--name", "box", "-t", base, "--yes", "-e", "OTHER_KEY="+key, "-e", "PLAIN=own-variable")
	u.sh("box", `echo installed > ~/tool; mkdir -p ~/.acme; echo '{"token": "acme-access"}' > ~/.acme/login.json`)
	// A snapshot's layer has all that is to be left out.
	u.must("kit", "add", "box", u.mixin("more", "environment: {variables: {MORE: '1'}}"), "--yes")
	ca := strings.Split(u.sh("box", "cat /etc/ssl/certs/ca-certificates.crt"), "\n")[2]
	contains(t, u.sh("box", "cat /etc/gitconfig"), "Private Person")
	id, file := u.sandboxes()[0].ID, filepath.Join(u.root, "saved é.tar")

	u.refused([]string{"template", "save", "box", saved}, "is running", "sbx stop box")
	u.must("stop", "box")
	u.refused([]string{"template", "save", "box", "Not A Tag"}, "not a name for a template")
	u.refused([]string{"template", "save", "box", base}, "did not save", "-f")
	u.refused([]string{"template", "rm", base}, "of your own", "-f")
	u.must("template", "save", "box", saved)
	u.must("save", "box", saved, "-o", file)
	archive := readFile(t, file)
	for _, private := range []string{key, ca, id, "acme-access", "own-variable", "in-the-workspace", "Private Person", "my proj", "sbx-guest"} {
		if strings.Contains(archive, private) {
			t.Errorf("the template holds %q", private)
		}
	}
	contains(t, u.must("template", "ls", "--json"), `"repository": "docker.io/`+prefix+`"`, `"flavor": "tiny"`)
	u.must("template", "rm", saved)
	equal(t, "the removed template exists", has(saved), false)

	other.refused([]string{"template", "load", filepath.Join(u.work, "plan.txt")}, "plan.txt", "docker save")
	equal(t, "load", other.must("template", "load", file), "Template "+saved+" loaded")
	other.must("create", other.kit("tiny", tiny), ".", "--name", "copy", "-t", saved, "--yes")
	equal(t, "in a sandbox made from it", other.sh("copy", "echo more >> ~/tool; cat ~/tool; echo $FROM_IMAGE $SANDBOX_NAME $PLAIN"), "installed\nmore\nyes copy")
	other.refused([]string{"template", "rm", saved}, "in use")

	copyID, mine := other.sandboxes()[0].ID, filepath.Join(other.state, "notes.txt")
	writeFile(t, mine, "mine")
	other.setSecret("openai", newKey())
	other.must("policy", "allow", "network", "kept.test")
	contains(t, other.must("reset", "-f", "--preserve-secrets"), "sandboxes: 1, templates: 1, secrets: 0")
	contains(t, other.must("daemon", "status"), "stopped")
	equal(t, "the egress log exists", exists(filepath.Join(other.state, "audit.db")), false)
	other.nothingLeft(copyID)
	equal(t, "a rule is left", strings.Contains(other.must("policy", "ls", "--json"), "kept.test"), false)
	contains(t, other.must("secret", "ls"), "openai")
	contains(t, other.must("reset", "-f"), "secrets: 1")
	contains(t, other.must("secret", "ls"), "No secrets found")
	equal(t, "the loaded template exists", has(saved), false)
	equal(t, "the user's image and file exist", has(base) && exists(mine), true)
	equal(t, "another home's sandbox", u.sh("box", "cat ~/tool"), "installed")
}
