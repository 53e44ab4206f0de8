package kit

import (
	"bytes"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/sbx/sbx/spec"
)

const (
	homePrefix      = "files/home/"
	workspacePrefix = "files/workspace/"
)

// OpenOptions adjusts [Open]. The zero value is the default.
type OpenOptions struct {
	// Args is as in [ComposeOptions], for the kit, its parents and its mixins.
	Args map[string]string
}

// Kit is a valid kit.
type Kit struct {
	Source Source
	// Spec has its arguments substituted, and nothing of its parents.
	Spec *spec.Spec
	// Files are the Source's files, with their arguments substituted.
	Files []File
	// Info identifies the kit as a [Plan] does.
	Info Info
	// Warnings covers the kit, its parents and its mixins, but no built-in kit,
	// which its user cannot change.
	Warnings spec.Problems
}

// Open validates a kit with its parents and mixins, trusting nothing in source.
// If any is invalid, the error is a [spec.Problems] with every error and warning.
func Open(source Source, options OpenOptions) (*Kit, error) {
	f, m, err := openAlone(source, arguments{given: options.Args})
	if err != nil {
		return nil, err
	}
	f.kit.Warnings = m.kitWarnings
	return f.kit, nil
}

// openAlone merges one kit with what it brings, to find where they disagree.
func openAlone(source Source, args arguments) (family, *merger, error) {
	families, err := openFamilies([]Source{source}, args)
	if err != nil {
		return family{}, nil, err
	}
	m, err := merge(families)
	return families[0], m, err
}

// openOne validates one kit, and none that it names. The Kit is nil if it is invalid.
func openOne(source Source, args arguments) (*Kit, spec.Problems) {
	parsed, problems := parseSpec(source, args)
	fileProblems := slices.Concat(checkFiles(source), checkContextFiles(source))
	var files []File
	if problems = append(problems, fileProblems...); parsed != nil && !fileProblems.Invalid() {
		files, fileProblems = substituteFiles(source, parsed)
		problems = slices.Concat(problems, fileProblems, checkBuild(source, parsed))
	}
	if problems.Invalid() {
		return nil, problems
	}
	info := Info{
		Name: parsed.Name, Role: RoleMixin, Kind: parsed.Kind, Version: parsed.Version,
		Reference: source.Reference, Digest: source.Digest(), Privileged: parsed.Security.Privileged,
		Pinned: source.Origin.Pinned, Given: args.offeredTo(parsed),
	}
	if parsed.Kind == spec.KindSandbox {
		info.Role = RoleAgent
	}
	if len(parsed.Args) > 0 {
		info.Args = parsed.ArgValues
	}
	if info.Builtin = isBuiltin(info.Name, info.Digest); info.Builtin {
		problems = nil
	}
	return &Kit{Source: source, Spec: parsed, Files: files, Info: info, Warnings: problems}, problems
}

func parseSpec(source Source, args arguments) (*spec.Spec, spec.Problems) {
	file := source.locate(source.SpecName)
	if source.SpecName != "spec.yaml" && source.SpecName != "spec.yml" {
		return nil, spec.Problems{{File: file, Message: "a kit's spec is called spec.yaml or spec.yml"}}
	}
	return spec.Parse(source.Spec, spec.ParseOptions{File: file, Args: args.lookup, Unbound: args.unbound})
}

// isCopied reports whether a file of a Source goes into a sandbox.
func isCopied(file File) bool {
	return strings.HasPrefix(file.Path, homePrefix) || strings.HasPrefix(file.Path, workspacePrefix)
}

func checkFiles(source Source) spec.Problems {
	var problems spec.Problems
	report := func(name, message string, warning bool) {
		problems = append(problems, spec.Problem{File: source.locate(name), Message: message, Warning: warning})
	}
	if len(source.Files) > MaxFiles {
		report("files", tooManyFiles(), false)
		return problems
	}
	total, seen, ignored := 0, map[string]bool{}, map[string]bool{}
	for _, file := range sortedByPath(source.Files) {
		if total += len(file.Content); total > MaxFileBytes {
			report(file.Path, tooManyBytes(), false)
			break
		}
		message := checkEntry(file, seen)
		if message == "" && !strings.HasPrefix(file.Path, "files/") {
			message = "a kit's files belong in the folder files/"
		}
		if message != "" {
			report(file.Path, message, false)
			continue
		}
		seen[file.Path] = true
		if !isCopied(file) {
			top, _, _ := strings.Cut(strings.TrimPrefix(file.Path, "files/"), "/")
			if !ignored[top] {
				report("files/"+top, "is ignored; only what is inside files/home and files/workspace goes into a sandbox", true)
			}
			ignored[top] = true
		} else if line, _, _ := bytes.Cut(file.Content, []byte("\n")); bytes.HasPrefix(line, []byte("#!")) && bytes.HasSuffix(line, []byte("\r")) {
			problems = append(problems, spec.Problem{
				File: source.locate(file.Path), Line: 1, Column: len(line), Warning: true,
				Message: `this script has CRLF line endings, so Linux cannot find its interpreter; save it with LF, and put "* text=auto eol=lf" in .gitattributes`,
			})
		}
	}
	return problems
}

// checkEntry says what is wrong with a file, given those that sort before it.
func checkEntry(file File, seen map[string]bool) string {
	if message := checkPath(file.Path); message != "" {
		return message
	}
	switch parent := fileAbove(file.Path, seen); {
	case file.Mode != modePlain && file.Mode != modeExecutable:
		return fmt.Sprintf("the mode is %04o, but must be 0644 or 0755", file.Mode)
	case seen[file.Path]:
		return "this file is listed twice"
	case parent != "":
		return fmt.Sprintf("%q is both a file and a folder", parent)
	}
	return ""
}

// checkPath says what is wrong with a path inside a kit, or returns "".
func checkPath(name string) string {
	switch {
	case len(name) > maxPathBytes || strings.Count(name, "/") >= maxPathDepth:
		return fmt.Sprintf("the path is longer than %d bytes or more than %d levels deep", maxPathBytes, maxPathDepth)
	case !fs.ValidPath(name):
		return `the path must be UTF-8 and relative, with no "..", "." or empty part`
	case strings.Contains(name, `\`) || strings.ContainsFunc(name, unicode.IsControl):
		return "the path holds a backslash or a control character; rename the file"
	}
	return ""
}

// fileAbove returns the folder of the relative path name that is among files.
func fileAbove[V any](name string, files map[string]V) string {
	for parent := path.Dir(name); parent != "."; parent = path.Dir(parent) {
		if _, ok := files[parent]; ok {
			return parent
		}
	}
	return ""
}

func tooManyFiles() string {
	return fmt.Sprintf("the kit holds more than %d files and folders; put large trees in the image, or fetch them in setup.install", MaxFiles)
}

func tooManyBytes() string {
	return fmt.Sprintf("the kit's files pass %d MiB in all; put large files in the image, or fetch them in setup.install", MaxFileBytes>>20)
}
