package kit_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sbx/sbx/kit"
)

func TestPayloadIsTheDocumentedList(t *testing.T) {
	files := map[string]string{
		"a/spec.yaml":        agentHeading + "name: a\nextends: shell\nmixins: [../m]\nsandbox: {build: {context: image}}\n",
		"a/files/home/run":   "#!/bin/sh\n",
		"a/image/Dockerfile": "FROM scratch\n",
		"a/kit.sig.bundle":   "bundle",
		"m/spec.yaml":        mixinSpec,
	}
	sum := func(name string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(files[name]))) }
	want := "sbx-kit-content-v1\n0644 " + sum("a/spec.yaml") + " spec.yaml\n0755 " + sum("a/files/home/run") + " files/home/run\n" +
		"context image\n0644 " + sum("a/image/Dockerfile") + " Dockerfile\nmixin ../m\n0644 " + sum("m/spec.yaml") + " spec.yaml\nend\n"
	source := load(t, folderOf(t, files)+"/a")
	if diff := cmp.Diff(want, string(payloadOf(t, source))); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff([][]byte{[]byte("bundle")}, source.Signatures); diff != "" {
		t.Error(diff)
	}
}

// wantTamperingSeen changes a Source of teamKits as a client of the daemon could.
func wantTamperingSeen(t *testing.T, source kit.Source) {
	signed := payloadOf(t, source)
	for name, change := range map[string]func(*kit.Source){
		"spec":           func(s *kit.Source) { s.Spec = append(s.Spec, "# x\n"...) },
		"changed file":   func(s *kit.Source) { s.Files[1].Content = nil },
		"added file":     func(s *kit.Source) { s.Files = append(s.Files, kit.File{Path: "files/home/new", Mode: 0o644}) },
		"removed file":   func(s *kit.Source) { s.Files = s.Files[1:] },
		"new executable": func(s *kit.Source) { s.Files[0].Mode = 0o755 },
		"context":        func(s *kit.Source) { s.Context.Files[1].Content = []byte("FROM other") },
		"no context":     func(s *kit.Source) { s.Context = nil },
		"parent":         func(s *kit.Source) { s.Parent.Spec = append(s.Parent.Spec, "# x\n"...) },
		"nameless":       func(s *kit.Source) { s.Parent.DeclaredAs = "" },
		"nested mixin":   func(s *kit.Source) { s.Parent.Mixins[0].Files[0].Content = nil },
		"second mixin":   func(s *kit.Source) { s.Mixins = append(s.Mixins, s.Mixins[0]) },
		"forged line": func(s *kit.Source) {
			next := s.Files[1]
			s.Files[0].Path += fmt.Sprintf("\n%04o %x %s", next.Mode, sha256.Sum256(next.Content), next.Path)
			s.Files = slices.Delete(s.Files, 1, 2)
		},
	} {
		changed := throughJSON(t, source)
		change(&changed)
		if payload, err := changed.SignedPayload(); err == nil && bytes.Equal(payload, signed) {
			t.Errorf("%s: the signature still holds", name)
		}
	}
}

func TestPayloadSeesEveryChange(t *testing.T) {
	dir := folderOf(t, teamKits())
	source := load(t, dir+"/agent")
	wantTamperingSeen(t, source)
	for _, name := range []string{"agent", "agent/tools", "base"} {
		write(t, dir, name+"/kit.sig.bundle", "bundle")
	}
	if !bytes.Equal(payloadOf(t, source), payloadOf(t, load(t, dir+"/agent"))) {
		t.Error("signing changes the payload")
	}
	must(t, os.Truncate(dir+"/agent/kit.sig.bundle", kit.MaxAttachmentBytes+1))
	wantRefusal(t, dir+"/agent", kit.Remote{}, "so it is no signature")
}

func coverage(t *testing.T, source kit.Source) string {
	members, err := throughJSON(t, source).Members()
	must(t, err)
	var words []string
	for _, member := range members {
		words = append(words, fmt.Sprint(member.Source.Name(), "=", member.Covered))
	}
	return strings.Join(words, " ")
}

func TestMembersCoverOnlyFixedRelativePaths(t *testing.T) {
	dir := folderOf(t, teamKits())
	write(t, dir, "top/spec.yaml", agentHeading+"name: top\nargs: {m: {default: tools}}\nextends: "+dir+"/base\nmixins: ['../agent/${{ kit.args.m }}']\n")
	for name, want := range map[string]string{
		"agent": "agent=false base=true lint=true tools=true",
		"top":   "top=false base=false lint=true tools=false",
	} {
		if got := coverage(t, load(t, dir+"/"+name)); got != want {
			t.Errorf("want %s, got %s", want, got)
		}
	}
	forged := load(t, "shell")
	if !forged.IsBuiltin() {
		t.Error("shell is not built in")
	}
	if forged.Spec = append(forged.Spec, '\n'); forged.IsBuiltin() {
		t.Error("a label makes a kit built in")
	}
}

func TestLineEndingPayloads(t *testing.T) {
	lf, crlf := teamKits(), teamKits()
	for name, content := range crlf {
		crlf[name] = strings.ReplaceAll(content, "\n", "\r\n")
	}
	lf["lint/files/home/binary"], crlf["lint/files/home/binary"] = "\x00\r\n\n", "\x00\r\n\n"
	a, b := load(t, folderOf(t, lf)+"/agent"), load(t, folderOf(t, crlf)+"/agent")
	for _, pair := range [][2]kit.Source{{a, b}, {b, a}} {
		if diff := cmp.Diff([][]byte{payloadOf(t, pair[0])}, pair[1].LineEndingPayloads()); diff != "" {
			t.Error(diff)
		}
	}
}
