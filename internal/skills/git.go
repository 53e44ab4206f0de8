package skills

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/kit"
)

// Reference turns a repository, as people write it, into a kit's git reference.
func Reference(repository string) (string, error) {
	address, fragment, hasFragment := strings.Cut(repository, "#")
	first, rest, _ := strings.Cut(address, "/")
	switch host, inside, likeSCP := strings.Cut(address, ":"); {
	case strings.Contains(address, "://"):
		address = strings.TrimPrefix(address, "git+")
	case filepath.IsAbs(address) || first == "." || first == "..":
		folder, err := filepath.Abs(address)
		if err != nil {
			return "", err
		}
		address = (&url.URL{Scheme: "file", Path: folder}).String()
	case likeSCP && strings.Contains(host, "@"):
		address = "ssh://" + host + "/" + strings.TrimPrefix(inside, "/")
	case rest != "" && strings.Contains(first, "."):
		address = "https://" + address
	case rest != "" && !strings.Contains(rest, "/"):
		address = "https://github.com/" + address
	default:
		return "", hint.With(fmt.Errorf("%.200q names no repository", kit.Redact(repository)), "give OWNER/REPOSITORY for GitHub, a git URL, or a path that starts with ./")
	}
	if hasFragment {
		address += "#" + fragment
	}
	return "git+" + address, nil
}

// Fetch returns a repository's skills, by name: the wanted ones, or with none
// wanted, all. Where a name repeats, the folder nearest the top wins.
func Fetch(ctx context.Context, reference string, remote kit.Remote, wanted []string) ([]Skill, error) {
	source := kit.Redact(reference)
	var folders map[string]bool
	var commit string
	read := func(keep func(file, folder string) bool) (files []kit.File, err error) {
		commit, files, err = kit.ReadGitFiles(ctx, reference, remote, func(paths []string) ([]string, error) {
			if folders = skillFolders(paths); len(folders) == 0 {
				return nil, hint.With(fmt.Errorf("%s has no skill", source), "a skill is a folder with a %s", manifest)
			}
			return slices.DeleteFunc(paths, func(file string) bool { return !keep(file, folderOf(file, folders)) }), nil
		})
		return files, err
	}
	manifests, err := read(func(file, folder string) bool { return file == path.Join(folder, manifest) })
	if err != nil {
		return nil, err
	}
	names, err := chooseFolders(manifests, source, wanted)
	if err != nil {
		return nil, err
	}
	reference = pin(reference, commit)
	files, err := read(func(_, folder string) bool { return names[folder] != "" })
	if err != nil {
		return nil, err
	}
	contents := map[string][]kit.File{}
	for _, file := range files {
		folder := folderOf(file.Path, folders)
		file.Path = strings.TrimPrefix(file.Path, folder+"/")
		contents[names[folder]] = append(contents[names[folder]], file)
	}
	var found []Skill
	for _, name := range slices.Sorted(maps.Keys(contents)) {
		found = append(found, Skill{Name: name, Files: contents[name], Origin: Origin{Source: source, Commit: commit}})
	}
	return found, nil
}

// chooseFolders returns the name of each chosen skill, by its folder.
func chooseFolders(manifests []kit.File, source string, wanted []string) (map[string]string, error) {
	slices.SortStableFunc(manifests, func(a, b kit.File) int { return strings.Count(a.Path, "/") - strings.Count(b.Path, "/") })
	offered := map[string]string{}
	for _, file := range manifests {
		folder := path.Dir(file.Path)
		name := readHeading(file.Content).Name
		if checkName(name) != nil {
			name = path.Base(folder)
		}
		if checkName(name) == nil && offered[name] == "" {
			offered[name] = folder
		}
	}
	all := slices.Sorted(maps.Keys(offered))
	if len(all) == 0 {
		return nil, hint.With(fmt.Errorf("%s has no skill with a usable name", source), "give each %s a name of letters, digits and hyphens", manifest)
	}
	if len(wanted) == 0 {
		wanted = all
	}
	names := map[string]string{}
	for _, name := range wanted {
		if offered[name] == "" {
			return nil, hint.With(fmt.Errorf("%s has no skill %.80q", source, name), "it has: %.2000s", strings.Join(all, ", "))
		}
		names[offered[name]] = name
	}
	return names, nil
}

func pin(reference, commit string) string {
	address, fragment, _ := strings.Cut(reference, "#")
	keys := slices.DeleteFunc(strings.Split(fragment, "&"), func(key string) bool { return key == "" || strings.HasPrefix(key, "ref=") })
	return address + "#" + strings.Join(append(keys, "ref="+commit), "&")
}
