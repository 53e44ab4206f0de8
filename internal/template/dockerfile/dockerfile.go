// Package dockerfile finds the images that a Dockerfile starts from or copies
// from, and pins them, so that an engine has nothing to pull. Judging the rest
// of the file is left to the engine.
package dockerfile

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// File is a Dockerfile whose images are known.
type File struct {
	// Images lists each use of an image in the stages up to the target.
	Images []Image

	lines []string
	uses  []use
}

// Image is one use of an image that is not a stage of the file.
type Image struct {
	Reference string
	// Platform is that of FROM --platform, if any.
	Platform string
	Line     int
}

// use says how to write an instruction again around an image's ID.
type use struct {
	instruction
	before, after string
}

// Parse reads the stages up to target, or all if that is empty. args are the
// build's arguments, and builtin those that need no ARG instruction.
func Parse(text, target string, args, builtin map[string]string) (*File, error) {
	p := &parser{File: File{lines: strings.Split(text, "\n")}, args: args, globals: map[string]string{}}
	for name, value := range builtin {
		p.globals[name] = value
	}
	for next := range instructions(p.lines) {
		if next.keyword == "FROM" && p.reached(target) {
			break
		}
		if err := p.add(next); err != nil {
			return nil, fmt.Errorf("line %d: %w", next.first+1, err)
		}
	}
	if len(p.stages) == 0 {
		return nil, fmt.Errorf("it has no FROM instruction")
	}
	if target != "" && !p.reached(target) {
		return nil, fmt.Errorf("it has no stage named %q", target)
	}
	return &p.File, nil
}

// Pin returns the text with ids[i] in the place of Images[i]. Lines keep their numbers.
func (f *File) Pin(ids []string) string {
	lines := slices.Clone(f.lines)
	for i, use := range f.uses {
		clear(lines[use.first : use.last+1])
		lines[use.first] = use.before + ids[i] + use.after
	}
	return strings.Join(lines, "\n")
}

type parser struct {
	File
	args, globals map[string]string
	// stages holds each stage's name in lower case, or "".
	stages []string
}

func (p *parser) reached(target string) bool {
	return target != "" && slices.Contains(p.stages, strings.ToLower(target))
}

func (p *parser) add(next instruction) error {
	if opensHeredoc(next, p.lines[next.last+1:]) {
		return ErrHeredoc
	}
	switch {
	case next.keyword == "ARG" && len(p.stages) == 0:
		return p.declare(next)
	case next.keyword == "FROM":
		return p.from(next)
	case next.keyword == "COPY":
		p.copyFrom(next)
	}
	return nil
}

func (p *parser) declare(next instruction) error {
	for _, word := range words(next.rest) {
		name, fallback, hasFallback := strings.Cut(word, "=")
		value, given := p.args[name]
		if !given && !hasFallback {
			continue
		}
		if !given {
			var err error
			if value, err = expand(fallback, p.globals); err != nil {
				return err
			}
		}
		p.globals[name] = value
	}
	return nil
}

func (p *parser) from(next instruction) error {
	fields, platform := strings.Fields(next.rest), ""
	if len(fields) > 0 && strings.HasPrefix(fields[0], "--platform=") {
		platform, fields = strings.TrimPrefix(fields[0], "--platform="), fields[1:]
	}
	var stage, after string
	if len(fields) == 3 && strings.EqualFold(fields[1], "AS") {
		stage, after = strings.ToLower(fields[2]), " AS "+fields[2]
	} else if len(fields) != 1 {
		return fmt.Errorf("FROM takes [--platform=PLATFORM] IMAGE [AS NAME]")
	}
	reference, err := expand(fields[0], p.globals)
	platform, platformErr := expand(platform, p.globals)
	if err = cmp.Or(err, platformErr); err != nil {
		return err
	}
	if reference == "" {
		return fmt.Errorf("the image %.100q is empty: give its argument a value", fields[0])
	}
	p.note(Image{Reference: reference, Platform: platform}, use{next, "FROM ", after})
	p.stages = append(p.stages, stage)
	return nil
}

func (p *parser) copyFrom(next instruction) {
	before, rest := "COPY ", next.rest
	for strings.HasPrefix(rest, "--") {
		flag, after := cutWord(rest)
		if source, found := strings.CutPrefix(flag, "--from="); found {
			source = strings.Trim(source, `"'`)
			if _, err := strconv.Atoi(source); err != nil && source != "" {
				p.note(Image{Reference: source}, use{next, before + "--from=", " " + after})
			}
			return
		}
		before, rest = before+flag+" ", after
	}
}

func (p *parser) note(image Image, at use) {
	if image.Reference != "scratch" && !slices.Contains(p.stages, strings.ToLower(image.Reference)) {
		image.Line = at.first + 1
		p.Images, p.uses = append(p.Images, image), append(p.uses, at)
	}
}
