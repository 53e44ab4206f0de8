//go:build linux

package guest

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/sbx/sbx/internal/filecopy"
	"github.com/sbx/sbx/internal/guest/account"
	"github.com/sbx/sbx/internal/guest/protocol"
)

// storeMark tells a folder whose notes were all deleted from one that was lost.
const storeMark = ".sbx-store"

var errNoNote = errors.New("it is no plain file, or too large")

// serveNotes runs as root among the agent's files, so it follows no link out of the volume.
func serveNotes(volume string, conn io.ReadWriter) error {
	var request protocol.NotesRequest
	if err := json.NewDecoder(conn).Decode(&request); err != nil {
		return err
	}
	stores, err := os.OpenRoot(volume)
	if err != nil {
		return err
	}
	defer stores.Close()
	// A link in its place could pass one store's notes off as another's.
	if info, err := stores.Lstat(request.Store); err != nil || !info.IsDir() {
		if err := errors.Join(stores.RemoveAll(request.Store), stores.Mkdir(request.Store, 0o755)); err != nil {
			return err
		}
	}
	folder, err := stores.OpenRoot(request.Store)
	if err != nil {
		return err
	}
	defer folder.Close()
	work := readNotes
	if request.Write {
		work = writeNotes
	}
	notes, err := work(folder, request)
	if err != nil {
		return err
	}
	return json.NewEncoder(conn).Encode(notes)
}

func readNotes(folder *os.Root, request protocol.NotesRequest) (protocol.Notes, error) {
	_, unmarked := folder.Lstat(storeMark)
	found, room := protocol.Notes{Notes: map[string][]byte{}, Fresh: unmarked != nil}, request.MaxTotal
	err := fs.WalkDir(folder.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		hidden := name != "." && strings.HasPrefix(path.Base(name), ".")
		switch {
		case err != nil: // what is missed would count as deleted
			return err
		case entry.IsDir() && (hidden || !fs.ValidPath(name)):
			return fs.SkipDir
		case entry.IsDir() || hidden:
			return nil
		case len(found.Notes)+len(found.Unread) >= request.MaxCount:
			return fmt.Errorf("it holds more than %d files", request.MaxCount)
		}
		content, err := readNote(folder, name, min(request.MaxNote, room))
		if err != nil || !utf8.ValidString(name) { // JSON would give it another name
			found.Unread = append(found.Unread, name)
		} else {
			found.Notes[name], room = content, room-int64(len(content))
		}
		return nil
	})
	return found, err
}

func readNote(folder *os.Root, name string, limit int64) ([]byte, error) {
	info, err := folder.Lstat(name)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > limit {
		return nil, errNoNote
	}
	file, err := folder.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	// The agent may have replaced it, or added to it, meanwhile.
	if opened, err := file.Stat(); err != nil || !opened.Mode().IsRegular() {
		return nil, errNoNote
	}
	content, err := io.ReadAll(io.LimitReader(file, limit+1))
	if int64(len(content)) > limit {
		return nil, errNoNote
	}
	return content, err
}

func writeNotes(folder *os.Root, request protocol.NotesRequest) (done protocol.Notes, err error) {
	user, err := account.Lookup("/", request.User)
	if err != nil {
		return done, err
	}
	owner := filecopy.Owner{UID: user.UID, GID: user.GID}
	for i, edit := range request.Edits {
		if isAsRead(folder, edit, request.MaxNote) && editNote(folder, edit, owner) == nil {
			done.Applied = append(done.Applied, i)
		}
	}
	if mark, err := folder.Lstat(storeMark); err == nil && mark.IsDir() {
		_ = folder.RemoveAll(storeMark) // putNote reports what is left
	}
	return done, errors.Join(folder.Chown(".", owner.UID, owner.GID), putNote(folder, storeMark, nil, owner))
}

func isAsRead(folder *os.Root, edit protocol.NoteEdit, limit int64) bool {
	content, err := readNote(folder, edit.Path, limit)
	if err != nil {
		return edit.Was == "" && errors.Is(err, fs.ErrNotExist)
	}
	return edit.Was == fmt.Sprintf("%x", sha256.Sum256(content))
}

func editNote(folder *os.Root, edit protocol.NoteEdit, owner filecopy.Owner) error {
	if !edit.Remove {
		return putNote(folder, edit.Path, edit.Content, owner)
	}
	err := folder.Remove(edit.Path)
	for above := path.Dir(edit.Path); above != "." && folder.Remove(above) == nil; { // while they are empty
		above = path.Dir(above)
	}
	return err
}

func putNote(folder *os.Root, name string, content []byte, owner filecopy.Owner) error {
	const draft = ".sbx-draft"
	if err := errors.Join(makeFolder(folder, path.Dir(name), owner), folder.RemoveAll(draft)); err != nil {
		return err
	}
	file, err := folder.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err := errors.Join(err, file.Chown(owner.UID, owner.GID), file.Close()); err != nil {
		return err
	}
	return folder.Rename(draft, name)
}
