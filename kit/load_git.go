package kit

import "context"

func loadGit(ctx context.Context, reference string, options LoadOptions) (loaded, error) {
	parsed, err := parseGit(reference)
	if err != nil {
		return loaded{}, err
	}
	asked := Origin{Kind: OriginGit, Location: parsed.Location(), Pinned: when(parsed.IsPinned(), parsed.String())}
	if err := options.admit(asked); err != nil {
		return loaded{}, err
	}
	repository, e := options.Remote.git(parsed)
	defer e.finish()
	if !e.pinned {
		e.report(Progress{})
	}
	commit, err := repository.Open(ctx)
	if err != nil {
		return loaded{}, e.failed("fetch", err)
	}
	c := &carrier{root: commit.Root, id: asked.Location + "@" + commit.ID, noun: "repository"}
	c.describe = func(dir, _, _ string) (string, Origin) {
		at := parsed
		at.Dir = dir
		label := at.String()
		at.Ref = commit.ID
		return label, Origin{Kind: OriginGit, Location: asked.Location, Pinned: at.String()}
	}
	c.settle = func(err error) error {
		e.finish()
		if commit.Err() != nil {
			return e.failed("fetch", commit.Err())
		}
		return err
	}
	label, origin := c.describe(parsed.Dir, "", "")
	kit, err := c.read(ctx, parsed.Dir, label, origin, options)
	if err == nil {
		e.remember(origin.Pinned)
	}
	return kit, err
}
