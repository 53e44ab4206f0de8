package filetree

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"
)

// ErrOtherImage means that changes were made to other files than those on the disk.
var ErrOtherImage = errors.New("the image is not the one that the kept files lie on")

// beginWith is begin for an exchange with no host, which would send the scope.
func (d Disk) beginWith(scope Scope, in io.Reader, out io.Writer) (*disk, error) {
	line, err := json.Marshal(scope)
	if err != nil {
		return nil, err
	}
	return d.begin(struct {
		io.Reader
		io.Writer
	}{io.MultiReader(bytes.NewReader(append(line, '\n')), in), out})
}

// Baseline returns the stamps of the files on a disk, for [WriteChanges]. It leaves
// out those modified since a time, which another disk of the same image would lack.
func Baseline(on Disk, scope Scope, since time.Time) (stamps []uint64, err error) {
	d, err := on.beginWith(scope, bytes.NewReader(nil), io.Discard)
	if err != nil {
		return nil, err
	}
	var walk func(Name) error
	walk = func(name Name) error {
		entry, stat, err := d.describe(name)
		if entry.Kind == File && time.Unix(stat.Mtim.Unix()).Before(since) {
			stamps = append(stamps, stamp(name, stat))
		}
		if err != nil || entry.Kind != Folder {
			return err
		}
		children, err := d.children(name)
		for i := 0; err == nil && i < len(children); i++ {
			err = walk(children[i])
		}
		return err
	}
	err = walk("/")
	return stamps, err
}

// WriteChanges lists all that is on a disk, with the content of the files that
// are not as in the baseline.
func WriteChanges(on Disk, scope Scope, baseline []uint64, to io.Writer) error {
	d, err := on.beginWith(scope, bytes.NewReader(nil), to)
	if err != nil {
		return err
	}
	s := scanner{disk: d, known: slices.Sorted(slices.Values(baseline))}
	if err := s.add("/"); err != nil {
		return err
	}
	return errors.Join(End(d.out), d.out.Flush())
}

// Replay makes a disk that is as it was at [Baseline] what it was at
// [WriteChanges], whose output it reads twice. As with [Apply], a failure
// leaves the disk fit only to be thrown away.
func Replay(on Disk, scope Scope, changes *io.SectionReader) error {
	d, err := on.beginWith(scope, io.NewSectionReader(changes, 0, changes.Size()), io.Discard)
	if err != nil {
		return err
	}
	d.replaying = true
	if _, err := d.compare(); err != nil {
		return err
	}
	d.in.Reset(io.NewSectionReader(changes, 0, changes.Size()))
	return d.build()
}

// isAsKept reports whether a replay leaves a file's content alone.
func isAsKept(entry, there Entry) (bool, error) {
	if !entry.Follows && (there.Kind != File || there.Modified != entry.Modified) {
		return false, fmt.Errorf("%w: it differs at %.200q", ErrOtherImage, entry.Path)
	}
	return !entry.Follows, nil
}

// skipContent passes over the content that follows an entry, if any does.
func (d *disk) skipContent(entry Entry) (err error) {
	if entry.Follows {
		_, err = io.Copy(io.Discard, &pieces{from: d.in})
	}
	return err
}
