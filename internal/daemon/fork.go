package daemon

import (
	"context"
	"io"
	"slices"

	"github.com/google/uuid"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/snapshot"
	"github.com/sbx/sbx/internal/store"
	"github.com/sbx/sbx/sandbox"
)

// takeFork makes the request the one that its source would answer to. Host ports stay the source's.
func (d *daemon) takeFork(ctx context.Context, c *checkedRequest) (*origin, error) {
	source, err := d.readyToStart(ctx, c.Fork, func(sandbox.Progress) {})
	if err != nil {
		return nil, err
	}
	record := source.snapshot()
	config, instance := record.Config, record.Config.Instance
	c.CreateRequest = api.CreateRequest{
		Caller: c.Caller, Name: c.Name, Fork: c.Fork, Consent: c.Consent,
		Workspaces: instance.Mounts, Shield: config.Shield, GitName: config.Git.Name, GitEmail: config.Git.Email, Env: config.Env,
		Runtime: instance.Runtime, GPU: record.GPU, CPUs: record.CPUs, MemoryBytes: record.MemoryBytes, Detached: record.Detached,
		Docker: new(instance.Docker != nil), Skills: instance.Skills.Mode, QuotaBytes: config.QuotaBytes, Memory: record.Memory, Remember: record.Remember,
	}
	c.Caller.Engine, c.target, c.MaxTokens, c.MCP = record.Target.Endpoint, record.Target, record.MaxTokens, record.MCP
	if record.Lifetime != nil {
		c.TTL, c.OnTimeout = record.Lifetime.TTL, record.Lifetime.OnTimeout
	}
	for _, service := range instance.Services {
		c.Services = append(c.Services, api.Service{Name: service.Name, Image: service.Image, Env: service.Env})
	}
	for _, bucket := range record.Buckets {
		c.Buckets = append(c.Buckets, api.NewBucket{Bucket: bucket})
	}
	described, err := d.describeForSnapshot(ctx, source)
	if err != nil {
		return nil, err
	}
	from, err := newOrigin(ctx, described)
	if err == nil {
		from.source = source
	}
	return from, err
}

// fork has create make a sandbox from a snapshot that is never stored.
func (d *daemon) fork(ctx context.Context, e *entry, c checkedRequest, report func(sandbox.Progress), create func() error) error {
	source := c.origin.source
	if err := d.copyRules(ctx, source, e); err != nil {
		return err
	}
	if err := d.copyCommandRules(ctx, source, e); err != nil {
		return err
	}
	if err := d.secrets.CopyScope(source.id, e.id); err != nil {
		return err
	}
	for i, bucket := range c.Buckets {
		var err error
		if c.Buckets[i].Baseline, err = d.readBaseline(source, bucket.Path); err != nil {
			return err
		}
		err = source.box.CopyOut(ctx, bucket.Path+"/", false, func(archive io.Reader) (err error) {
			c.Buckets[i].Upload, err = d.keepUpload(archive)
			return err
		})
		if err != nil {
			return err
		}
		defer d.dropUpload(c.Buckets[i].Upload)
	}
	for _, folder := range writableFolders(source.snapshot().Config) {
		report(sandbox.Progress{Kind: sandbox.ProgressNotice, Text: "both sandboxes work in your folder " + folder + ", which is not copied"})
	}
	if len(c.Services) > 0 {
		report(sandbox.Progress{Kind: sandbox.ProgressNotice, Text: "the services start without their data"})
	}
	return d.withDraft(settings.SnapshotMaxSizeMB, func(draft *snapshot.Draft) (err error) {
		if err = capture(ctx, source, c.origin.Record, draft, report); err == nil {
			c.origin.files, err = draft.Uncommitted()
		}
		if err != nil {
			return err
		}
		return create()
	})
}

func (d *daemon) copyRules(ctx context.Context, from, to *entry) error {
	return d.editRules(ctx, func(stored *store.Policy) error {
		for _, rule := range slices.Clone(stored.Rules) {
			if rule.SandboxID == from.id {
				rule.ID, rule.SandboxID, rule.Sandbox = uuid.NewString()[:8], to.id, to.name
				stored.Rules = append(stored.Rules, rule)
			}
		}
		return nil
	})
}
