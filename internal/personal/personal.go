// Package personal makes a mixin of the user's own settings for an agent. It
// takes only what it knows to be preferences, and none that looks like a credential.
package personal

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/textfile"
)

const (
	maxFileBytes = 1 << 20
	maxFiles     = 2000
	maxDepth     = 8
)

// agent says what is safe and useful to take from an agent's folder.
type agent struct {
	// folder is below the home directory, unless variable moves it on the host.
	folder, variable string
	// logins is read only to recognise its values elsewhere.
	logins string
	// settings is JSON or TOML, of which only the keys are taken.
	settings string
	keys     []string
	// files maps each whole file to its name in the sandbox.
	files map[string]string
	// notes are folders of Markdown.
	notes []string
}

// codexInstructions is not AGENTS.md, which leads to the sandbox's own instructions.
const codexInstructions = "AGENTS.personal.md"

func agents() map[string]agent {
	return map[string]agent{
		"claude": {
			folder: ".claude", variable: "CLAUDE_CONFIG_DIR", logins: ".credentials.json", settings: "settings.json",
			keys: []string{
				"$schema", "model", "effortLevel", "alwaysThinkingEnabled", "outputStyle", "language", "theme", "editorMode", "verbose",
				"attribution", "includeCoAuthoredBy", "includeGitInstructions", "cleanupPeriodDays", "respectGitignore",
				"spinnerTipsEnabled", "spinnerVerbs", "showTurnDuration", "prefersReducedMotion", "permissions.deny", "permissions.ask",
			},
			files: map[string]string{"CLAUDE.md": "CLAUDE.md", "keybindings.json": "keybindings.json"},
			notes: []string{"agents", "commands", "output-styles", "rules"},
		},
		"codex": {
			folder: ".codex", variable: "CODEX_HOME", logins: "auth.json", settings: "config.toml",
			keys: []string{
				"model", "review_model", "model_reasoning_effort", "model_reasoning_summary", "model_verbosity", "personality",
				"developer_instructions", "hide_agent_reasoning", "show_raw_agent_reasoning", "file_opener", "web_search",
				"project_doc_max_bytes", "project_doc_fallback_filenames", "tui", "history",
			},
			files: map[string]string{"AGENTS.md": codexInstructions},
			notes: []string{"prompts"},
		},
	}
}

// Agents names those whose settings can be read.
func Agents() []string { return slices.Sorted(maps.Keys(agents())) }

// Folder returns where one of [Agents] keeps its settings on the host.
func Folder(name string, getenv func(string) string) string {
	if moved := getenv(agents()[name].variable); moved != "" {
		return moved
	}
	return filepath.Join(getenv("HOME"), agents()[name].folder)
}

// Mixin is one agent's settings.
type Mixin struct {
	Agent string
	// Files have paths below the sandbox's home directory.
	Files map[string][]byte
	// LeftOut says what was not taken, and why. It holds no value.
	LeftOut []string
}

type reader struct {
	Mixin
	agent
	source  string
	secrets detector
}

// Read reads the settings of one of [Agents] from folder. The secrets among
// environ, a list of NAME=value, are recognised wherever they turn up.
func Read(name, folder string, environ []string) (Mixin, error) {
	r := &reader{Mixin: Mixin{Agent: name, Files: map[string][]byte{}}, agent: agents()[name], source: folder}
	for _, variable := range environ {
		key, value, _ := strings.Cut(variable, "=")
		r.secrets.learn(key, value)
	}
	var logins any
	if data, err := r.text(r.logins); err == nil && json.Unmarshal(data, &logins) == nil {
		r.secrets.learn("", logins)
	}
	if err := r.takeSettings(); err != nil {
		return Mixin{}, hint.With(fmt.Errorf("read %s: %w", filepath.Join(folder, r.settings), err), "correct the file, and run this again")
	}
	for _, file := range slices.Sorted(maps.Keys(r.files)) {
		r.takeFile(file, r.files[file])
	}
	for _, notes := range r.notes {
		r.takeNotes(notes)
	}
	if len(r.Files) > maxFiles {
		return Mixin{}, hint.With(fmt.Errorf("%s has more than %d files to bring", folder, maxFiles), "move some away, or write the mixin yourself")
	}
	return r.Mixin, nil
}

// text follows links, which dotfile managers make.
func (r *reader) text(name string) ([]byte, error) {
	name = filepath.Join(r.source, name)
	info, err := os.Stat(name)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > maxFileBytes {
		return nil, fmt.Errorf("it is not a plain file of at most %d MiB", maxFileBytes>>20)
	}
	data, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	return textfile.Decode(data)
}

func (r *reader) takeFile(name, inside string) {
	switch content, err := r.text(name); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		r.LeftOut = append(r.LeftOut, fmt.Sprintf("%s: %v", name, err))
	case r.secrets.line(string(content)) > 0:
		r.LeftOut = append(r.LeftOut, fmt.Sprintf("%s: line %d seems to hold a credential", name, r.secrets.line(string(content))))
	default:
		r.Files[path.Join(r.folder, inside)] = content
	}
}

func (r *reader) takeNotes(folder string) {
	entries, _ := os.ReadDir(filepath.Join(r.source, folder)) // most are absent
	for _, entry := range entries {
		name := path.Join(folder, entry.Name())
		switch info, err := os.Stat(filepath.Join(r.source, name)); {
		case entry.Name()[0] == '.' || len(r.Files) > maxFiles:
		case err == nil && info.IsDir() && strings.Count(name, "/") < maxDepth:
			r.takeNotes(name)
		case path.Ext(name) == ".md":
			r.takeFile(name, name)
		default:
			r.LeftOut = append(r.LeftOut, name+": it is not Markdown")
		}
	}
}

func (r *reader) takeSettings() error {
	data, err := r.text(r.settings)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(bytes.TrimSpace(data)) == 0 {
		return nil
	} else if err != nil {
		return err
	}
	decode, encode := json.Unmarshal, func(value any) ([]byte, error) { return json.MarshalIndent(value, "", "  ") }
	if path.Ext(r.settings) == ".toml" {
		decode, encode = toml.Unmarshal, toml.Marshal
	}
	var all map[string]any
	if err := decode(data, &all); err != nil {
		return err
	}
	r.secrets.learn("", all)
	kept, dropped := r.choose("", all)
	if len(dropped) > 0 {
		r.LeftOut = append(r.LeftOut, r.settings+": "+strings.Join(dropped, ", "))
	}
	if len(kept) > 0 {
		r.Files[path.Join(r.folder, r.settings)], err = encode(kept)
	}
	return err
}

func (r *reader) choose(prefix string, all map[string]any) (kept map[string]any, dropped []string) {
	kept = map[string]any{}
	for _, key := range slices.Sorted(maps.Keys(all)) {
		name := prefix + key
		inner, isTable := all[key].(map[string]any)
		switch {
		case slices.Contains(r.keys, name) && r.secrets.line(fmt.Sprint(all[key])) == 0:
			kept[key] = all[key]
		case isTable && slices.ContainsFunc(r.keys, func(known string) bool { return strings.HasPrefix(known, name+".") }):
			some, others := r.choose(name+".", inner)
			if dropped = append(dropped, others...); len(some) > 0 {
				kept[key] = some
			}
		default:
			dropped = append(dropped, name)
		}
	}
	return kept, dropped
}
