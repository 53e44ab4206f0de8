package memory

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"strings"
	"time"
)

const (
	maxRecordBytes = 8 << 10
	// maxExportBytes leaves room for the records around the largest history.
	maxExportBytes   = 4 * MaxHistoryBytes
	maxVersionNumber = 1 << 30
	// maxMillis is in the year 9000: JSON has no form for a time much later.
	maxMillis = 7030 * 365 * 24 * 3600 * 1000
)

func damaged(format string, args ...any) error {
	return refuse(ErrInvalid, "replace it from a machine that has the store: sbx memory push STORE DEST --force",
		"the store's copy is damaged: %s", fmt.Sprintf(format, args...))
}

// decoder reads an export that may be hostile.
type decoder struct {
	lineage
	in    *bufio.Reader
	sum   hash.Hash
	taken map[string]bool
	// left is how much more history may come.
	left bound
	// into, if set, is given the versions and changes.
	into *history
}

// decode checks an export to its end. Until it returns nil, what it has put in into is unverified.
func decode(r io.Reader, most bound, into *history) (lineage, error) {
	d := decoder{
		in:  bufio.NewReaderSize(io.LimitReader(r, maxExportBytes), maxRecordBytes),
		sum: sha256.New(), taken: map[string]bool{}, left: most, into: into,
	}
	err := d.header()
	for done := false; err == nil && !done; {
		done, err = d.record()
	}
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		err = damaged("it is cut short")
	case errors.Is(err, bufio.ErrBufferFull):
		err = damaged("a line is too long")
	}
	return d.lineage, err
}

func (d *decoder) header() error {
	line, err := d.in.ReadSlice('\n')
	d.sum.Write(line)
	switch number, ours := strings.CutPrefix(string(line), formatName); {
	case err != nil:
		return err
	case !ours:
		return damaged("it does not start as a memory store does")
	case number != formatNumber+"\n":
		return refuse(ErrInvalid, "upgrade sbx", "the store's copy has format %.20q, and this release reads %s", strings.TrimSpace(number), formatNumber)
	}
	return nil
}

func (d *decoder) record() (last bool, err error) {
	line, err := d.in.ReadSlice('\n')
	if err != nil {
		return false, err
	}
	var r record
	fields := json.NewDecoder(bytes.NewReader(line))
	fields.DisallowUnknownFields()
	if fields.Decode(&r) != nil {
		return false, damaged("a record cannot be read")
	}
	if r == (record{SHA256: r.SHA256}) {
		return true, d.end(r.SHA256, line)
	}
	d.sum.Write(line)
	switch r {
	case record{Forgotten: r.Forgotten}:
		if d.forgotten = append(d.forgotten, r.Forgotten); len(d.versions) > 0 || len(d.forgotten) > maxForgotten {
			return false, damaged("a forgotten version is out of place")
		}
		return false, d.claim(r.Forgotten)
	case record{Version: r.Version}:
		return false, d.version(*r.Version)
	case record{Change: r.Change}:
		return false, d.change(*r.Change)
	}
	return false, damaged("a record is of two kinds")
}

func (d *decoder) end(sum string, line []byte) error {
	// No checksum covers this line, so it has only one spelling.
	if sum != hex.EncodeToString(d.sum.Sum(nil)) || string(line) != `{"sha256":"`+sum+"\"}\n" {
		return damaged("its checksum does not match")
	}
	if len(d.forgotten) > 0 && (len(d.versions) == 0 || d.versions[0].Action != ActionForget) {
		return damaged("no version holds what the forgotten ones left")
	}
	if _, err := d.in.ReadByte(); !errors.Is(err, io.EOF) {
		return cmp.Or(err, damaged("something follows its end"))
	}
	return nil
}

func (d *decoder) claim(id string) error {
	if len(id) != 2*versionIDBytes || strings.Trim(id, "0123456789abcdef") != "" || d.taken[id] {
		return damaged("the ID %.40q is malformed or used twice", id)
	}
	d.taken[id] = true
	return nil
}

func (d *decoder) version(r versionRecord) error {
	first := len(d.versions) == 0
	valid := r.Number > 0 && r.Number < maxVersionNumber && (first || r.Number == d.versions[len(d.versions)-1].Number+1) &&
		r.Millis >= 0 && r.Millis < maxMillis && CheckLabel(r.Sandbox) == nil && CheckLabel(r.Run) == nil
	switch r.Action {
	case ActionWrite, ActionAccept, ActionPut, ActionRemove, ActionRevert, ActionMerge:
	case ActionForget:
		valid = valid && first && len(d.forgotten) > 0
	default:
		valid = false
	}
	if !valid {
		return damaged("version %d is malformed or out of place", r.Number)
	}
	if d.left.versions--; d.left.versions < 0 {
		return damaged("it has more versions than a store can")
	}
	v := Version{Number: r.Number, ID: r.ID, At: time.UnixMilli(r.Millis), Action: r.Action, Sandbox: r.Sandbox, Run: r.Run}
	d.versions = append(d.versions, v)
	if err := d.claim(r.ID); err != nil || d.into == nil {
		return err
	}
	d.into.last = v.Number - 1
	return d.into.add(v)
}

func (d *decoder) change(r changeRecord) error {
	if len(d.versions) == 0 || r.Bytes < 0 || r.Bytes > MaxNoteBytes || r.Remove && r.Bytes != 0 {
		return damaged("the change to %.80q is malformed or out of place", r.Path)
	}
	if d.left.bytes -= cost(r.Path, r.Bytes); d.left.bytes < 0 {
		return damaged("its history is larger than a store's can be")
	}
	content := make([]byte, r.Bytes)
	if _, err := io.ReadFull(d.in, content); err != nil {
		return err
	}
	d.sum.Write(content)
	if err := CheckNote(r.Path, content); err != nil {
		return damaged("%v", err)
	}
	if d.into == nil {
		return nil
	}
	var to text
	if !r.Remove {
		to = textOf(content)
	}
	err := d.into.set(r.Path, to)
	if errors.Is(err, ErrFull) || errors.Is(err, ErrConflict) {
		return damaged("%v", err)
	}
	return err
}
