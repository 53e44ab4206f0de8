package kit_test

import (
	"archive/zip"
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sbx/sbx/kit"
)

func TestPackCarriesTheWholeKit(t *testing.T) {
	original := load(t, folderOf(t, teamKits())+"/agent")
	path, data := packed(t, original)
	var origins []string
	fromZIP, err := kit.Load(t.Context(), path, kit.LoadOptions{Admit: func(origin kit.Origin) error {
		origins = append(origins, origin.Kind+" "+origin.Location)
		return nil
	}})
	must(t, err)
	wantSameKit(t, original, fromZIP)
	if diff := cmp.Diff([]string{"zip " + path, "embedded " + path, "embedded " + path, "embedded " + path}, origins); diff != "" {
		t.Error(diff)
	}
	for _, source := range []kit.Source{fromZIP, load(t, folderOf(t, teamKits())+"/agent")} {
		if _, again := packed(t, source); !bytes.Equal(data, again) {
			t.Errorf("%s packs to other bytes", source.Reference)
		}
	}
	if _, err := fromZIP.SignedPayload(); !errors.Is(err, kit.ErrUnsignable) {
		t.Errorf("a ZIP's payload: %v", err)
	}

	reader, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	must(t, err)
	unpacked := t.TempDir()
	must(t, os.CopyFS(unpacked, reader))
	if _, err := os.Stat(unpacked + "/notes.md"); err == nil {
		t.Error("a file in .dockerignore was packed")
	}
	if !bytes.Equal(payloadOf(t, original), payloadOf(t, load(t, unpacked))) {
		t.Error("the unpacked ZIP is another kit")
	}
}

func TestPackNeedsNoArguments(t *testing.T) {
	files := teamKits()
	files["agent/spec.yaml"] += "args: {port: {required: true}}\nports:\n  - container: ${{ kit.args.port }}\n"
	files["base/spec.yaml"] = agentHeading + "name: base\nextends: ${{ kit.args.on }}\nargs: {on: {default: shell, enum: [shell, claude]}}\n"
	dir := folderOf(t, files) + "/agent"
	args := map[string]string{"port": "80", "on": "claude"}
	bare := load(t, dir)
	given, err := kit.Load(t.Context(), dir, kit.LoadOptions{Args: args})
	must(t, err)
	if !bytes.Equal(payloadOf(t, bare), payloadOf(t, given)) || bare.Name() != "agent" {
		t.Error("the arguments change the payload or the name")
	}
	path, _ := packed(t, bare)
	fromZIP, err := kit.Load(t.Context(), path, kit.LoadOptions{Args: args})
	must(t, err)
	plan, err := kit.Compose([]kit.Source{fromZIP}, kit.ComposeOptions{Args: args})
	must(t, err)
	if plan.Build == nil || fromZIP.Digest() != given.Digest() {
		t.Error("the ZIP is not the whole kit")
	}
}

func TestPackRefusesWhatWouldBreak(t *testing.T) {
	const choice = "args: {a: {default: tools}, p: {default: ./tools}}\n"
	for name, c := range map[string]struct{ spec, file, content, want string }{
		"absolute path":   {spec: "mixins: [DIR/tools]", want: "path of this machine"},
		"file URL":        {spec: "mixins: ['file://DIR/tools']", want: "path of this machine"},
		"chosen folder":   {spec: choice + "mixins: ['./${{ kit.args.a }}']", want: "an argument chooses this path"},
		"chosen path":     {spec: choice + "mixins: ['${{ kit.args.p }}']", want: "an argument chooses this path"},
		"chosen context":  {spec: choice + "sandbox: {build: {context: '${{ kit.args.a }}'}}", want: "chooses the context"},
		"invalid":         {spec: "misspelt: 1", want: "misspelt"},
		"parent as mixin": {spec: "mixins: [claude]", want: "is a sandbox kit"},
		"case":            {file: "files/home/A", want: "ignores case"},
		"placeholder":     {spec: "args: {a: {required: true}}", file: "files/home/b", content: "${{ kit.args.absent }}", want: "absent"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := folderOf(t, map[string]string{"tools/spec.yaml": mixinSpec, "tools/Dockerfile": "FROM scratch", "files/home/a": ""})
			write(t, dir, "spec.yaml", agentHeading+"name: a\nextends: shell\n"+strings.ReplaceAll(c.spec, "DIR", dir))
			if c.file != "" {
				write(t, dir, c.file, c.content)
			}
			source := load(t, dir)
			if name == "case" && len(source.Files) < 2 {
				t.Skip("this file system ignores case")
			}
			var out bytes.Buffer
			wantText(t, kit.Pack(source, &out), c.want)
			if out.Len() > 0 {
				t.Error("a refused kit was written")
			}
		})
	}
}

func zipFile(t *testing.T, files map[string]string) string {
	var data bytes.Buffer
	writer := zip.NewWriter(&data)
	for name, content := range files {
		entry, err := writer.Create(name)
		must(t, err)
		_, err = entry.Write([]byte(content))
		must(t, err)
	}
	must(t, writer.Close())
	path := filepath.Join(t.TempDir(), "Mon kit.ZIP")
	must(t, os.WriteFile(path, data.Bytes(), 0o644))
	return path
}

func TestZIPsFromDesktopsLoad(t *testing.T) {
	want := load(t, folderOf(t, map[string]string{"spec.yaml": mixinSpec, "files/home/café": "x"}))
	for _, files := range []map[string]string{
		{"k/": "", "k/spec.yaml": mixinSpec, "k/files/home/café": "x", "k/files/home/.DS_Store": "?", ".DS_Store": "?", "__MACOSX/k/._spec.yaml": "?"},
		{`k\spec.yaml`: mixinSpec, `k\files\`: "", "k\\files\\home\\caf\x82": "x", `k\files\home\Thumbs.db`: "?"},
		{"./": "", "./spec.yaml": mixinSpec, "./files/home/café": "x"},
	} {
		wantSameKit(t, want, load(t, zipFile(t, files)))
	}
	wantRefusal(t, zipFile(t, map[string]string{"a/spec.yaml": mixinSpec, "b/spec.yaml": mixinSpec}), kit.Remote{}, "holds no spec.yaml")
	wantRefusal(t, folderOf(t, map[string]string{"k.zip": "<html>"})+"/k.zip", kit.Remote{}, "not a ZIP file")
}

func TestZIPNamesNoPathOfThisMachine(t *testing.T) {
	outside := folderOf(t, map[string]string{"spec.yaml": mixinSpec})
	for _, reference := range []string{outside, "file://" + outside, "git+file://" + outside, "git+FILE://" + outside, strings.Repeat("../", 20) + outside[1:]} {
		path := zipFile(t, map[string]string{"spec.yaml": agentHeading + "name: a\nextends: shell\nmixins: ['" + reference + "']"})
		wantRefusal(t, path, kit.Remote{}, "spec.yaml:5:10: mixins[0]", "no path of this machine")
	}
}

func TestReferencesAreNormalisedBeforeAdmit(t *testing.T) {
	digest, commit := "sha256:"+strings.Repeat("a", 64), strings.Repeat("b", 40)
	refused := errors.New("refused")
	for reference, want := range map[string]string{
		"team/kit:1":                                       "oci docker.io/team/kit",
		"oci://index.docker.io/team/kit":                   "oci docker.io/team/kit",
		"Example.TEST:443/a/b/kit:1@" + digest:             "oci example.test/a/b/kit example.test/a/b/kit@" + digest,
		"localhost:5000/kit":                               "oci localhost:5000/kit",
		"git+https://me:hunter2@Example.test:443/a/b.git/": "git example.test/a/b",
		"git+ssh://git:hunter2@example.test:22/a/b#dir=x%20y/&ref=" + commit: "git example.test/a/b git+ssh://git@example.test:22/a/b#ref=" + commit + "&dir=x%20y",

		"git+https://example.test/good/../evil":       "plain path",
		"git+https://example.test/good/%2e%2e/evil":   "plain path",
		"git+https://example.test/a#dir=../x":         "stay inside",
		"git+https://example.test/a#branch=x":         "only ref=REF and dir=DIR",
		"git+http://example.test/a":                   "use git+https",
		"git+ssh://-oProxyCommand=x/a":                "no valid host",
		"git+ssh://git@example.test:a/b":              "after the host comes a slash",
		"git+https://me:hunter2/x@example.test/a":     "URL-encoded",
		"git+https://me:1/hunter2@example.test/a":     "URL-encoded",
		"git+https://me:hunter2#x@example.test/a":     "URL-encoded",
		"git+https://example.test/a?token=hunter2":    "not after ?",
		"me:hunter2@example.test/kit:1":               "no login",
		"oci://me:hunter2@example.test/kit@" + digest: "no login",
		"file://me:hunter2@example.test/kit":          "not the URL of a local folder",
		"git@example.test:team/kits.git":              "git+ssh://git@HOST/PATH",
		"kits/tools":                                  "a path starts with ./",
	} {
		var got string
		_, err := kit.Load(t.Context(), reference, kit.LoadOptions{Remote: kit.Remote{Offline: true}, Admit: func(origin kit.Origin) error {
			got = strings.TrimSpace(origin.Kind + " " + origin.Location + " " + origin.Pinned)
			return refused
		}})
		if !errors.Is(err, refused) {
			wantText(t, err, want)
		} else if got != want {
			t.Errorf("%s: got %s", reference, got)
		}
		if strings.Contains(err.Error()+kit.Redact(reference), "hunter2") {
			t.Errorf("the password shows: %v", err)
		}
	}
}
