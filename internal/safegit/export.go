package safegit

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Export makes folder/.git a repository with r's branches, tags and HEAD, and the
// branches of those remotes that address accepts. Of r's configuration it has only
// those remotes, under the addresses returned, and which branch follows which.
// It has no hook, stash, log or object that none of its refs leads to.
func (r Repository) Export(ctx context.Context, folder string, address func(string) (string, bool)) error {
	own := filepath.Join(folder, ".git")
	for _, name := range []string{"objects/pack", "refs"} {
		if err := os.MkdirAll(filepath.Join(own, name), 0o755); err != nil {
			return err
		}
	}
	listed, err := r.Git(ctx, "", "config", "--local", "--null", "--list")
	if err != nil {
		return err
	}
	config := exportConfig(listed, address)
	refs, err := r.Git(ctx, "", "for-each-ref", append([]string{"--format=%(objectname) %(refname)", "refs/heads/", "refs/tags/"}, config.prefixes...)...)
	if err != nil {
		return err
	}
	commit, _ := r.Git(ctx, "", "rev-parse", "--quiet", "--verify", "HEAD") // a new branch has none
	head := commit
	if branch, err := r.Git(ctx, "", "symbolic-ref", "--quiet", "HEAD"); err == nil {
		head = "ref: " + branch
	} else if commit == "" {
		return err
	}
	files := map[string]string{"HEAD": head + "\n", "config": config.text}
	if refs != "" {
		files["packed-refs"] = refs + "\n"
	}
	if shallow := r.shallowCommits(); shallow != "" {
		files["shallow"] = shallow
	}
	tips := strings.Fields(commit)
	for line := range strings.Lines(refs) {
		id, _, _ := strings.Cut(line, " ")
		tips = append(tips, id)
	}
	if len(tips) > 0 {
		pack, err := r.pack(ctx, tips, filepath.Join(own, "objects", "pack", "pack"))
		if err != nil {
			return err
		}
		if config.partial {
			files["objects/pack/pack-"+pack+".promisor"] = ""
		}
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(own, name), []byte(content), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// shallowCommits returns where history ends. It passes on nothing but IDs, whatever the file is.
func (r Repository) shallowCommits() string {
	name := filepath.Join(string(r), ".git", "shallow")
	if info, err := os.Lstat(name); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	content, _ := os.ReadFile(name) // git has failed already if this does
	if len(bytes.Trim(content, "0123456789abcdef\n")) > 0 {
		return ""
	}
	return string(content)
}

// pack takes as long as the repository needs, and returns the pack's name.
func (r Repository) pack(ctx context.Context, tips []string, prefix string) (string, error) {
	command := Command(ctx, "pack-objects", "--quiet", "--revs", "--delta-base-offset", "--missing=allow-promisor", "--stdout")
	command.Env = append(command.Env, "GIT_DIR="+filepath.Join(string(r), ".git"))
	// Given a name, git would draft the pack inside r, and could not move it to another file system.
	file, err := os.Create(prefix + ".pack")
	if err != nil {
		return "", err
	}
	defer file.Close()
	var complaint bytes.Buffer
	command.Stdin, command.Stdout, command.Stderr = strings.NewReader(strings.Join(tips, "\n")+"\n"), file, &complaint
	if err := command.Run(); err != nil {
		return "", fmt.Errorf("git pack-objects in %s: %s (%w)", r, strings.TrimSpace(complaint.String()), err)
	}
	index := Command(ctx, "index-pack", file.Name())
	index.Env, index.Stderr = command.Env, &complaint // for the kind of hash
	output, err := index.Output()
	if err != nil {
		return "", fmt.Errorf("git index-pack for %s: %s (%w)", r, strings.TrimSpace(complaint.String()), err)
	}
	name := strings.TrimSpace(string(output))
	for _, ending := range []string{".pack", ".idx"} {
		if err := os.Rename(prefix+ending, prefix+"-"+name+ending); err != nil {
			return "", err
		}
	}
	_ = os.Remove(prefix + ".rev") // only newer versions write it, and none needs it
	return name, nil
}

type exportedConfig struct {
	text string
	// prefixes are those of the remotes' branches.
	prefixes []string
	// partial says that a remote holds objects which the repository lacks.
	partial bool
}

func exportConfig(listed string, address func(string) (string, bool)) (config exportedConfig) {
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	var text strings.Builder
	write := func(section, name, key, value string) {
		fmt.Fprintf(&text, "[%s \"%s\"]\n\t%s = \"%s\"\n", section, quote.Replace(name), key, quote.Replace(value))
	}
	kept := map[string]bool{}
	each := func(use func(section, name, key, value string)) {
		for entry := range strings.SplitSeq(listed, "\x00") {
			whole, value, _ := strings.Cut(entry, "\n")
			if first, last := strings.IndexByte(whole, '.'), strings.LastIndexByte(whole, '.'); first < last {
				use(whole[:first], whole[first+1:last], whole[last+1:], value)
			}
		}
	}
	text.WriteString("[core]\n\trepositoryformatversion = 1\n")
	if strings.Contains("\x00"+listed+"\x00", "\x00extensions.objectformat\nsha256\x00") {
		text.WriteString("[extensions]\n\tobjectformat = sha256\n")
	}
	each(func(section, name, key, value string) {
		if clean, ok := address(value); section == "remote" && key == "url" && ok && !kept[name] {
			kept[name], config.prefixes = true, append(config.prefixes, "refs/remotes/"+name+"/")
			write(section, name, key, clean)
		}
	})
	each(func(section, name, key, value string) {
		switch {
		case section == "remote" && key == "promisor" && value == "true" && kept[name]:
			config.partial = true
			write(section, name, key, value)
		case section == "branch" && (key == "merge" || key == "remote" && kept[value]): // a remote may be an address
			write(section, name, key, value)
		}
	})
	config.text = text.String()
	return config
}
