package managed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/sbx/sbx/internal/session"
)

// turnHost is the [session.Host].
type turnHost struct{ *Service }

func (h turnHost) Prepare(ctx context.Context, id string, message []session.Block) (setup session.Setup, err error) {
	defer func() { h.noticeRemoval(id, err) }()
	record, err := h.awaitSandbox(ctx, id)
	if err != nil {
		return setup, err
	}
	if setup.Command, err = h.host.Sandboxes.BeginTurn(ctx, SandboxName(id), id); err != nil {
		return setup, err
	}
	if h.runScript(ctx, id, "0", existsScript, nil, furnishedMark) != nil {
		if err := h.furnish(ctx, record); err != nil {
			return setup, err
		}
	}
	if err := h.placeResources(ctx, id); err != nil {
		return setup, err
	}
	setup.Config = record.Agent.config()
	for i, server := range setup.Config.Servers {
		if setup.Config.Servers[i].Placeholder, err = h.mcpPlaceholder(ctx, record.VaultIDs, server.URL); err != nil {
			return setup, err
		}
	}
	adapter := session.AdapterFor(setup.Command) // `sbx recreate` may have changed the kits
	if adapter != session.Text {
		setup.Config.System = record.withGuide(setup.Config.System)
	}
	setup.Message, err = h.withFiles(ctx, "content", message)
	return setup, cmp.Or(err, setup.Config.Check(adapter))
}

func (h turnHost) Start(ctx context.Context, id string, process session.Process) (string, error) {
	started, err := h.host.Sandboxes.Start(ctx, SandboxName(id), process)
	h.noticeRemoval(id, err)
	return started, err
}

func (h turnHost) Attach(ctx context.Context, id, process string) (io.ReadWriteCloser, error) {
	conn, err := h.host.Sandboxes.Attach(ctx, SandboxName(id), process)
	h.noticeRemoval(id, err)
	return conn, err
}

func (h turnHost) Stop(ctx context.Context, id, process string) error {
	return h.host.Sandboxes.Stop(ctx, SandboxName(id), process)
}

func (h turnHost) Collect(ctx context.Context, id string) error {
	record, err := h.sessions().get(ctx, id)
	for _, stored := range record.Resources {
		if stored.Type == memoryResource {
			h.host.ExchangeMemory(ctx, stored.Store)
		}
	}
	if err = cmp.Or(err, h.runScript(ctx, id, "", outputsScript, nil)); err != nil && !errors.Is(err, session.ErrNoProcess) {
		return fmt.Errorf("not every file in %s was handed out: %w", outputsFolder, err)
	}
	return nil
}
