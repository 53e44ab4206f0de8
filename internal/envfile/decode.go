package envfile

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"gopkg.in/yaml.v3"

	"github.com/sbx/sbx/internal/typo"
	"github.com/sbx/sbx/internal/yamltree"
	"github.com/sbx/sbx/spec"
)

// grammar is the [yamltree.Grammar] of an environment file.
type grammar struct {
	*report
	manifest writtenManifest
}

func (g *grammar) Target(node *yaml.Node, field string, out reflect.Value) reflect.Value {
	if g.unfilled[node] {
		g.unreadable[field] = true
		return reflect.Value{}
	}
	var err error
	switch target := out.Addr().Interface().(type) {
	case *Manifest:
		return reflect.ValueOf(&g.manifest).Elem()
	case *Size:
		*target, err = parseSize(node.Value)
	case *time.Duration:
		*target, err = parseDuration(node.Value)
	case *Refresh:
		*target, err = parseRefresh(node.Value)
	case *fs.FileMode:
		*target, err = parseMode(node.Value)
	case *MemoryStore:
		*target, err = parseMemoryStore(node.Value)
	default:
		return out
	}
	// Empty text is how an argument's default leaves an amount unset.
	if unset := isText(node) && node.Value == "" && out.Kind() != reflect.Struct; err != nil && !unset {
		g.check(field, err)
		g.unreadable[field] = true
	}
	return reflect.Value{}
}

func (g *grammar) Found(field string, at *yaml.Node) { g.places[field] = at }

func (g *grammar) Unknown(mapping, key *yaml.Node, field string, known []string) {
	problem := g.at(key, "unknown key; the keys here are "+strings.Join(known, ", "))
	meant := typo.Closest(key.Value, known)
	switch home := usualHome(field, key.Value); {
	case strings.HasPrefix(key.Value, "\u00a0"):
		problem.Message = "this line is indented with no-break spaces (U+00A0), as in text copied from a web page; type plain spaces"
	case home != "":
		problem.Message = "unknown key here; did you mean " + home + "?"
	case meant != "":
		problem.Message = fmt.Sprintf("unknown key; did you mean %q?", meant)
		if yamltree.Lookup(mapping, meant) == nil {
			g.unreadable[yamltree.Child(field, meant)] = true
		}
	}
	// A comma or a colon turns part of an unquoted secret into a key.
	if holdsSecret(field) && meant == "" {
		problem.Field = field
	}
	g.problems = append(g.problems, problem)
}

func (g *grammar) Misfit(node *yaml.Node, field string, want reflect.Type) {
	found := yamltree.Describe(node)
	if isText(node) && (holdsSecret(field) || want.Kind() == reflect.Map || strings.HasPrefix(field, "args")) {
		found = "a single value"
	}
	g.errorf(field, "%s", yamltree.Mismatch(node, want, found, shapeAdvice(field, want)))
	g.unreadable[field] = true
}

func holdsSecret(field string) bool {
	return strings.HasPrefix(field, "secrets") || strings.HasPrefix(field, "registries")
}

// usualHome knows where keys belong that are often put at the top.
func usualHome(parent, key string) string {
	_, isOption := yamltree.Keys(reflect.TypeFor[SandboxOptions]())[key]
	_, inManifest := yamltree.Keys(reflect.TypeFor[writtenManifest]())[key]
	switch {
	case parent != "":
		return ""
	case key == "mounts":
		return "additionalWorkspaces (for host folders) or manifest.mounts (for buckets)"
	case key == "clone":
		return "workspace.clone"
	case key == "environment":
		return "env"
	case key == "image":
		return "sandboxOptions.template"
	case isOption:
		return "sandboxOptions." + key
	case inManifest:
		return "manifest." + key
	}
	return ""
}

// shapeAdvice explains the commonest values of the wrong shape.
func shapeAdvice(field string, want reflect.Type) string {
	switch field {
	case "env":
		return "write one NAME: VALUE a line"
	case "entrypoint", "cmd":
		return `no shell splits it, so write ["program", "argument"]`
	}
	switch want {
	case reflect.TypeFor[Port]():
		return "write - {sandbox: PORT, host: PORT}"
	case reflect.TypeFor[Command]():
		return "write - command: ..."
	case reflect.TypeFor[Secret]():
		return "put it under value, ref or command"
	case reflect.TypeFor[writtenEntry]():
		return "put it under content, local or git"
	}
	return ""
}

func parseSize(text string) (Size, error) {
	bytes := spec.Size(text).Bytes()
	if bytes == 0 && text != "0" {
		return 0, errors.New("must be a size such as 512m or 8g")
	}
	return Size(bytes), nil
}

func parseDuration(text string) (time.Duration, error) {
	length, err := time.ParseDuration(text)
	if err != nil || length < 0 {
		return 0, errors.New("must be a length of time such as 90s, 10m or 48h")
	}
	return length, nil
}

func parseRefresh(text string) (Refresh, error) {
	length, err := parseDuration(text)
	if err != nil && text != "on-demand" {
		return 0, errors.New("must be on-demand, or a length of time such as 55m")
	}
	return Refresh(length), nil
}

func parseMode(text string) (fs.FileMode, error) {
	digits := strings.TrimPrefix(text, "0o")
	bits, err := strconv.ParseUint(digits, 8, 12)
	switch {
	case err != nil || len(digits) < 3 || bits == 0:
		return 0, errors.New(`must be permissions in octal that allow something, such as "0644"`)
	case bits > uint64(fs.ModePerm):
		return 0, fmt.Errorf(`cannot set the setuid, setgid or sticky bit; write "%04o"`, bits&uint64(fs.ModePerm))
	}
	return fs.FileMode(bits), nil
}

func parseMemoryStore(text string) (MemoryStore, error) {
	name, mode, _ := strings.Cut(text, ":")
	store := MemoryStore{name, cmp.Or(mode, "ro")}
	if !isWord(name) {
		return store, errors.New("must be NAME or NAME:MODE, with no space; a name is " + wordRule)
	}
	if !slices.Contains([]string{"ro", "review", "rw", "write-only"}, store.Mode) {
		return store, errors.New("the mode must be one of ro, review, rw, write-only")
	}
	return store, nil
}
