package dockerfile

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

const id = "sha256:0123"

var vectors = map[string]struct{ text, target, images, pinned, problem string }{
	"plain":     {text: "# FROM no\nfrom a:1\nRUN x", images: "a:1", pinned: "# FROM no\nFROM " + id + "\nRUN x"},
	"continued": {text: "FROM \\\r\n# note\r\n\r\n a AS b\r\nRUN x \\\n FROM c", images: "a", pinned: "FROM " + id + " AS b\n\n\n\nRUN x \\\n FROM c"},
	"escape":    {text: "# escape=`\nFROM `\n a\nRUN x\\\nFROM b", images: "a b"},
	"stages":    {text: "FROM a AS One\nFROM one\nFROM scratch\nCOPY --from=ONE x y\nCOPY --from=0 x y\nFROM b AS b", images: "a b"},
	"copy":      {text: "FROM scratch\nCOPY --chown=1 --from=c:2 [\"a  b\", \"/\"]", images: "c:2", pinned: "FROM scratch\nCOPY --chown=1 --from=" + id + " [\"a  b\", \"/\"]"},
	"arguments": {text: "ARG GIVEN=no X=\"x\" NOTE='a b'\nARG Y=${X}y\nFROM $GIVEN/${Y}:${NONE:-${X}1}${X:+-2}${NONE:+3}\nARG X=z\nFROM $X$HIDDEN", images: "yes/xy:x1-2 x"},
	"platform":  {text: "FROM --platform=$BUILDPLATFORM a", images: "alinux/amd64", pinned: "FROM " + id},
	"target":    {text: "FROM a AS dev\nCOPY --from=b x y\nFROM c", target: "Dev", images: "a b"},
	"shift":     {text: "FROM a\nRUN echo $((1 <<2)) '<<x'", images: "a"},
	"no target": {text: "FROM a", target: "dev", problem: `no stage named "dev"`},
	"empty":     {text: "", problem: "no FROM"},
	"unset":     {text: "ARG A\nFROM $A", problem: "line 2: the image \"$A\" is empty"},
	"bad FROM":  {text: "FROM a b", problem: "line 1: FROM takes"},
	"unclosed":  {text: "FROM ${A", problem: "is not ${NAME}"},
	"heredoc":   {text: "FROM a\nRUN python3 <<'END'\nfrom x import y\nEND", problem: "line 2: a here-document needs BuildKit"},
	"doubling":  {text: "ARG A=aa\n" + strings.Repeat("ARG A=$A$A\n", 60), problem: "longer than"},
}

func TestParse(t *testing.T) {
	for name, test := range vectors {
		file, err := Parse(test.text, test.target, map[string]string{"GIVEN": "yes", "HIDDEN": "undeclared"}, map[string]string{"BUILDPLATFORM": "linux/amd64"})
		if err != nil || test.problem != "" {
			if test.problem == "" || !strings.Contains(fmt.Sprint(err), test.problem) {
				t.Errorf("%s: got %v, want %q", name, err, test.problem)
			}
			continue
		}
		var images []string
		for _, image := range file.Images {
			images = append(images, image.Reference+image.Platform)
		}
		if got := strings.Join(images, " "); got != test.images {
			t.Errorf("%s: images %q, want %q", name, got, test.images)
		}
		if got := file.Pin(slices.Repeat([]string{id}, len(images))); test.pinned != "" && got != test.pinned {
			t.Errorf("%s: pinned as %q, want %q", name, got, test.pinned)
		}
	}
}

func FuzzPinKeepsEveryLine(f *testing.F) {
	for _, test := range vectors {
		f.Add(test.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		file, err := Parse(text, "", nil, nil)
		if err != nil {
			return
		}
		pinned := strings.Split(file.Pin(slices.Repeat([]string{id}, len(file.Images))), "\n")
		if len(pinned) != strings.Count(text, "\n")+1 {
			t.Fatalf("%q became %q", text, pinned)
		}
		for _, image := range file.Images {
			if !strings.Contains(pinned[image.Line-1], id) {
				t.Fatalf("line %d of %q is not pinned", image.Line, pinned)
			}
		}
	})
}
