package cli

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sbx/sbx/internal/store"
	"github.com/sbx/sbx/sandbox"
)

// visibleCommands returns cmd and all that help shows below it.
func visibleCommands(cmd *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{cmd}
	for _, child := range cmd.Commands() {
		if !child.Hidden {
			all = append(all, visibleCommands(child)...)
		}
	}
	return all
}

// shellWord is a quoted or bare word, an operator, or a line's end.
var shellWord = regexp.MustCompile(`(?:'[^']*'|"[^"]*"|[^\s'"|&;<>])+|[|&;<>]+|\n`)

// sbxCalls returns the arguments of each call of sbx in a shell's text.
func sbxCalls(text string) (calls [][]string) {
	within, comment := false, false
	for _, word := range shellWord.FindAllString(strings.ReplaceAll(text, "\\\n", " "), -1) {
		switch comment = word != "\n" && (comment || word[0] == '#'); {
		case comment, strings.Trim(word, "|&;<>\n") == "":
			within = false
		case within:
			calls[len(calls)-1] = append(calls[len(calls)-1], strings.Trim(word, `'"`))
		case word == "sbx":
			calls, within = append(calls, nil), true
		case strings.Contains(word, "'sbx "): // another program is to run it
			calls = append(calls, sbxCalls(strings.ReplaceAll(word, "'", " "))...)
		}
	}
	return calls
}

// parseOnly goes as far as running would, short of doing anything.
func parseOnly(arguments []string) (path string, err error) {
	cmd, rest, err := Commands().Find(arguments)
	if err != nil {
		return "", err
	}
	if err := cmd.ParseFlags(rest); err != nil {
		return "", err
	}
	if !cmd.DisableFlagParsing {
		rest = cmd.Flags().Args()
	}
	return cmd.CommandPath(), errors.Join(cmd.ValidateArgs(rest), cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
}

func TestEveryCommandHasAnExampleThatParses(t *testing.T) {
	for _, wrong := range []string{"sbx ls --frob", "true && sbx stop > file", "sbx rnu", "sbx run shell --pull 'some times'"} {
		if _, err := parseOnly(sbxCalls(wrong)[0]); err == nil {
			t.Fatalf("%q passes for an example", wrong)
		}
	}
	for _, cmd := range visibleCommands(Commands()) {
		shown := false
		for _, call := range sbxCalls(cmd.Example) {
			path, err := parseOnly(call)
			if err != nil {
				t.Errorf("%s: the example %q: %v", cmd.CommandPath(), call, err)
			}
			shown = shown || strings.HasPrefix(path+" ", cmd.CommandPath()+" ")
		}
		if !shown || cmd.Short == "" {
			t.Errorf("%s needs a summary and an example of itself", cmd.CommandPath())
		}
	}
}

func TestEveryCommandThatListsHasJSON(t *testing.T) {
	for _, cmd := range visibleCommands(Commands()) {
		lists := slices.Contains([]string{"ls", "list", "inspect", "status"}, cmd.Name()) || strings.HasPrefix(cmd.Short, "List ")
		if (lists && !cmd.HasSubCommands() || cmd.Flags().Lookup("format") != nil) && cmd.Flags().Lookup("json") == nil {
			t.Errorf("%s has no --json", cmd.CommandPath())
		}
	}
}

func TestEveryCommandAndFlagOfDockersSbxExists(t *testing.T) {
	list, err := os.ReadFile("testdata/docker-commands.list")
	if err != nil {
		t.Fatal(err)
	}
	root := Commands()
	for line := range strings.Lines(string(list)) {
		path, flags, found := strings.Cut(line, ":")
		if !found || strings.HasPrefix(line, "#") {
			continue
		}
		cmd, rest, err := root.Find(strings.Fields(path))
		if err != nil || len(rest) > 0 {
			t.Errorf("there is no sbx %s", path)
			continue
		}
		for flag := range strings.FieldsSeq(strings.ReplaceAll(flags, "FMT", "format json")) {
			short, long, hasShort := strings.Cut(flag, "/")
			if !hasShort {
				long = flag
			}
			if have := cmd.Flag(long); have == nil || hasShort && have.Shorthand != short {
				t.Errorf("%s has no flag %s", cmd.CommandPath(), flag)
			}
		}
	}
}

// homeWithSandboxes makes a state folder that no daemon serves.
func homeWithSandboxes(t *testing.T, names ...string) string {
	t.Helper()
	folder := t.TempDir()
	state, err := store.Open(t.Context(), filepath.Join(folder, "state.db"))
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range names {
		record := store.Sandbox{Phase: store.Ready, Config: sandbox.Config{Instance: sandbox.Instance{ID: "id-" + name, Name: name}}}
		err = errors.Join(err, state.AddSandbox(t.Context(), record, nil))
	}
	if err := errors.Join(err, state.Close()); err != nil {
		t.Fatal(err)
	}
	return folder
}

// completions returns what a shell is offered for the last word, then the directive.
func completions(t *testing.T, words ...string) string {
	var stdout bytes.Buffer
	(&app{stdout: &stdout, stderr: new(bytes.Buffer)}).execute(t.Context(), append([]string{cobra.ShellCompNoDescRequestCmd}, words...))
	return strings.Join(strings.Fields(stdout.String()), " ")
}

func TestEverySandboxArgumentCompletes(t *testing.T) {
	t.Setenv("SBX_HOME", homeWithSandboxes(t, "alpha", "beta"))
	checked := 0
	expect := func(words ...string) {
		if checked++; !strings.HasPrefix(completions(t, append(words, "al")...), "alpha") {
			t.Errorf("sbx %s does not complete a sandbox's name", strings.Join(words, " "))
		}
	}
	for _, cmd := range visibleCommands(Commands()) {
		path := strings.Fields(cmd.CommandPath())[1:]
		// A command whose example starts with a sandbox takes one, whatever its usage calls it.
		if _, usage, _ := strings.Cut(cmd.Use, " "); strings.Contains(usage, "SANDBOX") || strings.Contains(cmd.Example+" ", cmd.CommandPath()+" claude-shop ") {
			expect(path...)
		}
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if flag.Name == "sandbox" && !flag.Hidden {
				expect(append(slices.Clip(path), "--sandbox")...)
			}
		})
	}
	if checked < 20 {
		t.Errorf("only %d places take a sandbox", checked)
	}
}

func TestCompletion(t *testing.T) {
	folder := homeWithSandboxes(t, "alpha", "beta")
	t.Setenv("SBX_HOME", folder)
	const wordsOnly, files = ":4", ":0"
	for line, want := range map[string]string{
		"stop ":                    "alpha beta " + wordsOnly,
		"rm alpha ":                "beta " + wordsOnly,
		"recreate alpha ":          wordsOnly,
		"run --name ":              "alpha beta " + wordsOnly,
		"pol":                      "policy " + wordsOnly,
		"cp b":                     "beta: :6",
		"cp ./":                    files,
		"run cla":                  "claude " + wordsOnly,
		"run ./":                   files,
		"create claude ":           files,
		"create claude --pull ":    "always missing never " + wordsOnly,
		"settings set template.so": "template.source " + wordsOnly,
		"secret set anth":          "anthropic " + wordsOnly,
		"policy init ba":           "balanced " + wordsOnly,
		"ls --format ":             "table json yaml " + wordsOnly,
		"diagnose --format g":      "github-issue " + wordsOnly,
		"completion p":             "powershell " + wordsOnly,
	} {
		if got := completions(t, strings.Split(line, " ")...); got != want {
			t.Errorf("sbx %s<Tab> gives %q, want %q", line, got, want)
		}
	}
	if _, err := os.Stat(filepath.Join(folder, "start.lock")); err == nil {
		t.Error("completion started a daemon")
	}

	if err := os.WriteFile(filepath.Join(folder, "state.db"), []byte("not a database"), 0o600); err != nil {
		t.Fatal(err)
	}
	absent := filepath.Join(folder, "absent")
	for _, home := range []string{folder, absent} {
		if t.Setenv("SBX_HOME", home); completions(t, "stop", "") != wordsOnly {
			t.Errorf("completion in %s gives %q", home, completions(t, "stop", ""))
		}
	}
	if _, err := os.Stat(absent); err == nil {
		t.Error("completion made a state folder")
	}
}

func TestBashCompletesWithItsScript(t *testing.T) {
	// The one function stands in for the package bash-completion.
	bash := exec.Command("bash", "-c", `
_get_comp_words_by_ref() { words=(sbx exec al) cword=2 cur=al prev=exec; }
eval "$(sbx completion bash)"; __start_sbx; echo "${COMPREPLY[@]}"`)
	bash.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0", "SBX_HOME="+homeWithSandboxes(t, "alpha", "beta"))
	if got, err := bash.Output(); err != nil || string(got) != "alpha\n" {
		t.Errorf("got %q, %v", got, err)
	}
}
