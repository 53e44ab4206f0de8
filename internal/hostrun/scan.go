package hostrun

import (
	"bytes"
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing/format/config"
)

const (
	topPatience = 2 * time.Second
	batchSize   = 1024
)

type scanner struct {
	Snapshot
	workspaces, skip, toolFiles []string
	toolFolders                 map[string][]string
	// seen ends loops of links and includes.
	seen map[visit]bool
}

type visit struct{ purpose, realPath string }

func (s *scanner) firstVisit(purpose, name string) bool {
	resolved, err := filepath.EvalSymlinks(name)
	key := visit{purpose, resolved}
	first := err == nil && !s.seen[key]
	s.seen[key] = true
	return first
}

// spent reports that the search must end, which makes the snapshot partial.
func (s *scanner) spent(ctx context.Context) bool {
	spent := ctx.Err() != nil || len(s.Files) >= maxFiles
	s.Partial = s.Partial || spent
	return spent
}

// each visits a folder's entries in batches, so that a huge one cannot outlast ctx.
func (s *scanner) each(ctx context.Context, folder string, visit func(name string, entry fs.DirEntry)) {
	file, _, err := s.open(folder)
	if err != nil {
		return
	}
	defer file.Close()
	for {
		entries, err := file.ReadDir(batchSize)
		for _, entry := range entries {
			if s.spent(ctx) {
				return
			}
			visit(filepath.Join(folder, entry.Name()), entry)
		}
		if err != nil {
			return
		}
	}
}

// folder searches one folder, and returns those in it that are still to search.
func (s *scanner) folder(ctx context.Context, folder string) (below []string) {
	s.checkout(ctx, folder) // before anything can use up the time
	repositoryParts := 0
	s.each(ctx, folder, func(name string, entry fs.DirEntry) {
		patterns, isTools := s.toolFolders[strings.ToLower(entry.Name())]
		if slices.Contains([]string{"HEAD", "objects", "refs"}, entry.Name()) {
			repositoryParts++
		}
		switch {
		case entry.Name() == ".git" || slices.Contains(s.skip, name):
		case s.isToolFile(entry.Name()):
			s.file(name)
		case isTools:
			s.tree(ctx, name, patterns...)
		case entry.IsDir() && !holdsPackages(entry.Name()):
			below = append(below, name)
		}
	})
	if repositoryParts == 3 { // git takes such a folder for a bare repository
		s.repository(ctx, folder, folder)
	}
	return below
}

// tree records the matching entries of a folder, with all below them.
func (s *scanner) tree(ctx context.Context, folder string, patterns ...string) {
	if info, err := os.Lstat(folder); err == nil && !info.IsDir() {
		s.file(folder)
	}
	if !s.firstVisit(strings.Join(patterns, "/"), folder) {
		return
	}
	s.each(ctx, folder, func(name string, entry fs.DirEntry) {
		if matchesAny(patterns, entry.Name()) && !strings.HasSuffix(name, ".sample") {
			s.tree(ctx, name, "*")
		}
	})
}

// checkout follows a folder's .git, which may be a file that names the repository.
func (s *scanner) checkout(ctx context.Context, folder string) {
	repository := filepath.Join(folder, ".git")
	info, err := os.Lstat(repository)
	if err != nil {
		return
	}
	if !info.IsDir() {
		if named, found := bytes.CutPrefix(s.file(repository), []byte("gitdir:")); found {
			repository = from(folder, string(named))
		}
	}
	s.repository(ctx, repository, folder)
}

func from(folder, name string) string {
	if name = strings.TrimSpace(name); filepath.IsAbs(name) {
		return filepath.Clean(name)
	}
	return filepath.Join(folder, name)
}

func (s *scanner) inWorkspace(name string) bool {
	return slices.ContainsFunc(s.workspaces, func(workspace string) bool { return strings.HasPrefix(name+"/", workspace+"/") })
}

func (s *scanner) repository(ctx context.Context, repository, checkout string) {
	if !s.inWorkspace(repository) || s.spent(ctx) || !s.firstVisit("repository of "+checkout, repository) {
		return
	}
	s.gitConfig(ctx, filepath.Join(repository, "config"), checkout)
	s.gitConfig(ctx, filepath.Join(repository, "config.worktree"), checkout)
	// "git rebase --continue" runs the exec lines of this one.
	s.file(filepath.Join(repository, "rebase-merge", "git-rebase-todo"))
	if common := s.file(filepath.Join(repository, "commondir")); len(common) > 0 {
		s.repository(ctx, from(repository, string(common)), checkout)
	}
	s.tree(ctx, filepath.Join(repository, "hooks"), "*")
	// Submodules are reached from their checkouts, but a linked worktree may lie outside.
	s.each(ctx, filepath.Join(repository, "worktrees"), func(name string, _ fs.DirEntry) { s.repository(ctx, name, checkout) })
}

// gitConfig records a configuration file, and the hooks and files that it names.
func (s *scanner) gitConfig(ctx context.Context, name, checkout string) {
	if !s.inWorkspace(name) || s.spent(ctx) {
		return
	}
	content := s.file(name)
	if !s.firstVisit("configuration of "+checkout, name) {
		return
	}
	parsed := config.New()
	_ = config.NewDecoder(bytes.NewReader(content)).Decode(parsed) // what came before a mistake still counts
	for _, value := range parsed.Section("core").Options.GetAll("hooksPath") {
		if hooks := from(checkout, value); s.inWorkspace(hooks) {
			s.each(ctx, hooks, func(hook string, entry fs.DirEntry) {
				if !entry.IsDir() && !strings.Contains(entry.Name(), ".") { // no hook's name has a dot
					s.file(hook)
				}
			})
		}
	}
	if monitor := from(checkout, parsed.Section("core").Option("fsmonitor")); monitor != checkout && s.inWorkspace(monitor) {
		s.file(monitor)
	}
	included := parsed.Section("include").Options.GetAll("path")
	for _, condition := range parsed.Section("includeIf").Subsections {
		included = append(included, condition.Options.GetAll("path")...)
	}
	for _, value := range included {
		s.gitConfig(ctx, from(filepath.Dir(name), value), checkout)
	}
}
