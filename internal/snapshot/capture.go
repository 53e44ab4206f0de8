package snapshot

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"slices"

	"github.com/sbx/sbx/internal/filetree"
)

// entryCost is what a name counts towards the limit, whatever it holds.
const entryCost = 256

// Capture says how to take a snapshot.
type Capture struct {
	Record Record
	// SandboxID finds the sandbox's last snapshot. Files that have not changed since are not read.
	SandboxID string
	// Moved is told the bytes read so far.
	Moved func(done int64)
}

// Capture reads the files of a sandbox that is scanning them. The sandbox is not trusted.
func (d *Draft) Capture(conn io.ReadWriter, c Capture) (err error) {
	record, err := json.Marshal(c.Record)
	if err != nil {
		return err
	}
	lists := d.newCutter(fine)
	d.root.Version = Version
	if d.root.Record, err = lists.cut(bytes.NewReader(record)); err != nil {
		return err
	}
	tree, toTree := io.Pipe()
	listed := make(chan error, 1)
	go func() {
		var err error
		d.root.Tree, err = lists.cut(tree)
		_ = tree.CloseWithError(err)
		listed <- err
	}()
	err = d.receive(conn, c, bufio.NewWriter(toTree))
	_ = toTree.Close()
	return cmp.Or(err, <-listed)
}

func (d *Draft) receive(conn io.ReadWriter, c Capture, tree *bufio.Writer) error {
	last := d.lastOf(c.SandboxID)
	defer last.stop()
	contents, room := d.newCutter(coarse), &meter{left: d.maxBytes, moved: c.Moved}
	err := filetree.Receive(conn, last.stamps, func(entry filetree.Entry, content io.Reader) (err error) {
		if room.from = content; content != nil {
			entry.Chunks, err = contents.cut(room)
		} else if entry.Kind == filetree.File {
			entry.Chunks, err = last.chunksOf(entry)
			room.left -= entry.Size()
		}
		room.left -= int64(entryCost + len(entry.Path) + len(entry.Target))
		for name, value := range entry.Attributes {
			room.left -= int64(len(name) + len(value))
		}
		if room.left < 0 {
			err = ErrTooLarge
		}
		if err != nil {
			return err
		}
		return filetree.Write(tree, entry)
	})
	if err != nil {
		return err // a list without its end cannot be committed
	}
	return cmp.Or(filetree.End(tree), tree.Flush())
}

// meter counts all that is read from one file after another.
type meter struct {
	from       io.Reader
	done, left int64
	moved      func(done int64)
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.from.Read(p)
	m.done, m.left = m.done+int64(n), m.left-int64(n)
	if m.moved(m.done); m.left < 0 {
		return n, ErrTooLarge
	}
	return n, err
}

// earlier is a sandbox's last snapshot, read in step with its next.
type earlier struct {
	stamps  []uint64
	current filetree.Entry
	next    func() (filetree.Entry, error, bool)
	stop    func()
}

// lastOf offers only files whose chunks are all there, and nothing of a list that it cannot read.
func (d *Draft) lastOf(sandboxID string) *earlier {
	var entries iter.Seq2[filetree.Entry, error] = func(func(filetree.Entry, error) bool) {}
	all, _ := d.store.all() // without one, every file is read
	for _, one := range all {
		if one.SandboxID == sandboxID && sandboxID != "" {
			entries = one.Root.Entries(d.chunks.read)
		}
	}
	last := new(earlier)
	for entry, err := range entries {
		if err == nil && entry.Stamp != 0 && !slices.ContainsFunc(entry.Chunks, func(c filetree.Chunk) bool { return !d.chunks.below.has(c) }) {
			last.stamps = append(last.stamps, entry.Stamp)
		}
	}
	last.next, last.stop = iter.Pull2(entries)
	return last
}

func (e *earlier) chunksOf(entry filetree.Entry) ([]filetree.Chunk, error) {
	for more := true; more && filetree.Compare(e.current.Path, entry.Path) < 0; {
		e.current, _, more = e.next()
	}
	if e.current.Path != entry.Path || e.current.Stamp != entry.Stamp || entry.Stamp == 0 {
		return nil, fmt.Errorf("the sandbox did not send the content of %.200q", entry.Path)
	}
	return e.current.Chunks, nil
}
