package daemon

import (
	"net/http"
	"slices"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/checkout"
	"github.com/sbx/sbx/sandbox"
)

const maxSent = 32

// checkSent covers the workspaces that arrive as uploads. A fork finds them among its source's files.
func (c *checkedRequest) checkSent() error {
	sent := len(c.mounts) - len(sandbox.SharedMounts(c.mounts))
	switch {
	case sent > maxSent:
		return refuse(api.CodeInvalid, "send a folder that holds them", "a sandbox may be sent %d workspaces", maxSent)
	case len(c.Uploads) > 0 && len(c.Uploads) != len(c.mounts):
		return refuse(api.CodeInvalid, "give one for each, which is empty unless the workspace is sent", "there are %d uploads for %d workspaces", len(c.Uploads), len(c.mounts))
	case c.GitBase != "" && !checkout.IsCommit(c.GitBase):
		return refuse(api.CodeInvalid, "give a whole commit ID", "git_base %.80q is not a commit", c.GitBase)
	case sent > 0 && c.Cache:
		return refuse(api.CodeInvalid, "leave out --cache", "the install cache does not serve a sandbox whose workspace is sent")
	}
	return nil
}

// sentEntries fills the volumes of the sent workspaces.
func (d *daemon) sentEntries(c checkedRequest) (entries []sandbox.Entry) {
	for i, mount := range c.mounts {
		if !mount.Sent || c.Fork != "" {
			continue
		}
		upload := ""
		if i < len(c.Uploads) {
			upload = c.Uploads[i]
		}
		entry := sandbox.Entry{Path: mount.Target, Open: d.uploadOpener(upload)}
		if mount.CloneAt != "" {
			entry.User = "agent" // who makes the clone, whoever runs the agent
		}
		entries = append(entries, entry)
	}
	return entries
}

// copiedFolders names the sources of the workspaces that are plain copies.
func copiedFolders(mounts []sandbox.Mount) (sources []string) {
	for _, mount := range mounts {
		if mount.Sent && mount.CloneAt == "" {
			sources = append(sources, mount.Source)
		}
	}
	return sources
}

// hasSentClone says that only the client can reach the clone's repository.
func hasSentClone(mounts []sandbox.Mount) bool {
	return sandbox.ClonePath(mounts) != "" && mounts[0].Sent
}

// describeWork leaves it to the client to judge the commits of a clone that was sent.
func (d *daemon) describeWork(r *http.Request) (api.Work, error) {
	e, err := d.sandboxes.find(r.PathValue("name"))
	if err != nil {
		return api.Work{}, err
	}
	ctx, mounts := r.Context(), e.snapshot().Config.Instance.Mounts
	work := api.Work{Copies: copiedFolders(mounts)}
	if !hasSentClone(mounts) {
		work.Lines = d.unfetched(ctx, e)
		return work, nil
	}
	work.Sandbox, work.Repository, work.Lines = e.name, mounts[0].Source, []string{}
	if work.Survey, err = d.surveyClone(ctx, e); err != nil {
		work.Lines = unexamined(err)
	}
	work.Lines = slices.Concat(work.Lines, d.unsynced(ctx, e), []string{})
	return work, nil
}

// isAsJudged reports whether a sent clone still holds what the client found to be safe.
func (d *daemon) isAsJudged(r *http.Request, e *entry) bool {
	judged := r.URL.Query().Get("fetched")
	if judged == "" || !hasSentClone(e.snapshot().Config.Instance.Mounts) {
		return false
	}
	survey, err := d.surveyClone(r.Context(), e)
	return err == nil && api.Work{Survey: survey}.Digest() == judged && len(d.unsynced(r.Context(), e)) == 0
}
