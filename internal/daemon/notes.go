package daemon

import (
	"context"
	"errors"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/memory"
	"github.com/sbx/sbx/internal/patience"
	"github.com/sbx/sbx/internal/timeline"
	"github.com/sbx/sbx/sandbox"
)

const (
	notesCheckEvery = time.Second
	// notesPatience keeps a sandbox that does not answer from holding up a command about another matter.
	notesPatience = 10 * time.Second
)

// notebook opens the memory stores when they are first needed.
type notebook struct {
	path string
	mu   sync.Mutex
	db   *memory.DB
	// copies maps a sandbox's ID to its *noteCopies.
	copies sync.Map
}

func (n *notebook) open(ctx context.Context) (_ *memory.DB, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.db == nil {
		n.db, err = memory.Open(ctx, n.path)
	}
	return n.db, err
}

func (n *notebook) close() {
	if n.db != nil {
		_ = n.db.Close() // every change is committed
	}
}

// noteCopies is how one sandbox's folders stood at their last exchange.
type noteCopies struct {
	turn chan struct{}
	// settled holds, by store, the folder's stamp and the store's revision.
	settled map[string][2]uint64
	warned  map[string][]string
}

func (n *notebook) of(e *entry) *noteCopies {
	found, _ := n.copies.LoadOrStore(e.id, &noteCopies{make(chan struct{}, 1), map[string][2]uint64{}, map[string][]string{}})
	return found.(*noteCopies)
}

func hasStore(e *entry, store string) bool {
	return slices.ContainsFunc(e.snapshot().Memory, func(a memory.Attachment) bool { return store == "" || a.Store == store })
}

func writesNotes(attached []memory.Attachment) bool {
	return slices.ContainsFunc(attached, func(a memory.Attachment) bool { return a.Mode != memory.ReadOnly })
}

func (d *daemon) storeUsers(store string) (names []string) {
	for _, e := range d.sandboxes.listed() {
		if hasStore(e, store) {
			names = append(names, e.name)
		}
	}
	return names
}

// exchangeStore brings a store, or with "" all, and the running sandboxes up to date with each other.
func (d *daemon) exchangeStore(ctx context.Context, store string) {
	var exchanging sync.WaitGroup
	for _, e := range d.sandboxes.listed() {
		if e.isReady() && hasStore(e, store) {
			exchanging.Go(func() { d.exchangeNotes(ctx, e) })
		}
	}
	exchanging.Wait()
}

func (d *daemon) watchNotes(ctx context.Context) {
	for ticks := time.Tick(notesCheckEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		for _, e := range d.sandboxes.listed() {
			if e.isReady() && hasStore(e, "") && len(d.notes.of(e).turn) == 0 {
				d.background.Go(func() { d.exchangeNotes(ctx, e) })
			}
		}
	}
}

// collectNotes takes in what a sandbox has written, even if that means starting it for a moment.
func (d *daemon) collectNotes(ctx context.Context, e *entry) {
	if !writesNotes(e.snapshot().Memory) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, notesPatience)
	defer cancel()
	patience.Within(notesPatience, func() {
		if err := e.box.WhileUp(ctx, func() error { d.exchangeNotes(ctx, e); return nil }); err != nil {
			d.log.Warn("cannot collect a sandbox's last notes", "sandbox", e.name, "error", err)
		}
	})
}

// exchangeNotes does nothing for a stopped sandbox. Its next user is told of a failure.
func (d *daemon) exchangeNotes(ctx context.Context, e *entry) {
	record := e.snapshot()
	if len(record.Memory) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, notesPatience)
	defer cancel()
	copies := d.notes.of(e)
	select {
	case copies.turn <- struct{}{}:
		defer func() { <-copies.turn }()
	case <-ctx.Done():
		return
	}
	for _, attached := range record.Memory {
		warnings, err := d.exchangeCopy(ctx, e, memory.Copy{Attachment: attached, SandboxID: e.id, Sandbox: e.name, Run: record.Run}, copies)
		if errors.Is(err, sandbox.ErrStopped) || errors.Is(err, errUnchanged) || errors.Is(ctx.Err(), context.Canceled) {
			continue
		} else if err != nil {
			warnings = []string{"its notes cannot be exchanged: " + err.Error()}
		}
		for _, warning := range warnings {
			if !slices.Contains(copies.warned[attached.Store], warning) {
				e.box.Notify(sandbox.Progress{Kind: sandbox.ProgressWarning, Text: "memory store " + attached.Store + ": " + warning})
			}
		}
		copies.warned[attached.Store] = warnings
	}
}

var errUnchanged = errors.New("neither side has changed")

func (d *daemon) exchangeCopy(ctx context.Context, e *entry, c memory.Copy, copies *noteCopies) (warnings []string, err error) {
	folder, err := e.box.Measure(ctx, path.Join(protocol.MemoryFolder, c.Store))
	if err != nil {
		return nil, err
	}
	db, err := d.notes.open(ctx)
	if err != nil {
		return nil, err
	}
	now := [2]uint64{folder.Stamp, db.Revision(c.Store)}
	if copies.settled[c.Store] == now {
		return nil, errUnchanged
	}
	// The bounds leave room to see, and name, what is past the store's own.
	request := sandbox.NotesRequest{Store: c.Store, MaxNote: memory.MaxNoteBytes, MaxTotal: 2 * memory.MaxStoreBytes, MaxCount: 2 * memory.MaxNotes}
	found, err := e.box.Notes(ctx, request)
	if err != nil {
		return nil, err
	}
	defer d.auditProposals(ctx, db, c, time.Now())
	outcome, err := db.Exchange(ctx, c, memory.Folder{Notes: found.Notes, Unread: found.Unread, Fresh: found.Fresh})
	if outcome.Changed {
		d.audited(ctx, e, timeline.Record{Actor: "sandbox", Kind: timeline.Data, Action: "wrote", Subject: "to memory " + c.Store})
	}
	if err == nil && (len(outcome.Edits) > 0 || found.Fresh) {
		err = applyEdits(ctx, e, db, c, request, outcome.Edits)
	}
	if err == nil {
		copies.settled[c.Store] = now
	}
	return outcome.Warnings, err
}

func applyEdits(ctx context.Context, e *entry, db *memory.DB, c memory.Copy, request sandbox.NotesRequest, edits []memory.Edit) error {
	if request.Write, request.User = true, e.snapshot().Config.Accounts.RunAs; c.Mode == memory.ReadOnly {
		request.User = "0"
	}
	for _, edit := range edits {
		request.Edits = append(request.Edits, protocol.NoteEdit(edit))
	}
	done, err := e.box.Notes(ctx, request)
	if err != nil {
		return err
	}
	var applied []memory.Edit
	for i, edit := range edits {
		if _, made := slices.BinarySearch(done.Applied, i); made {
			applied = append(applied, edit)
		}
	}
	return db.Applied(ctx, c, applied)
}

// forgetNotes drops what is known of a removed sandbox's folders.
func (d *daemon) forgetNotes(ctx context.Context, e *entry) {
	if d.notes.copies.Delete(e.id); !hasStore(e, "") {
		return
	}
	db, err := d.notes.open(ctx)
	if err == nil {
		err = db.Detach(ctx, e.id)
	}
	if err != nil {
		d.log.Warn("cannot forget a removed sandbox's notes", "sandbox", e.name, "error", err)
	}
}
