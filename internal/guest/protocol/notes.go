package protocol

// MemoryFolder is a volume with a folder for each memory store.
const MemoryFolder = "/mnt/memory"

// MaxNotesAnswer bounds a [Notes] as JSON.
const MaxNotesAnswer = 32 << 20

// NotesRequest reads the folder of a store, or with Write edits it.
type NotesRequest struct {
	Store string `json:"store"`
	// MaxNote, MaxTotal and MaxCount bound what is read.
	MaxNote  int64 `json:"maxNote,omitempty"`
	MaxTotal int64 `json:"maxTotal,omitempty"`
	MaxCount int   `json:"maxCount,omitempty"`

	Write bool `json:"write,omitempty"`
	// User, as in [ProcessSpec], owns what is written.
	User  string     `json:"user,omitempty"`
	Edits []NoteEdit `json:"edits,omitempty"`
}

// NoteEdit writes or removes a note, unless it has changed since it was read.
type NoteEdit struct {
	Path string `json:"path"`
	// Was is the hexadecimal SHA-256 of what was read, or empty for nothing.
	Was     string `json:"was,omitempty"`
	Content []byte `json:"content,omitempty"`
	Remove  bool   `json:"remove,omitempty"`
}

// Notes answers a [NotesRequest]. Names that start with a dot are no notes.
type Notes struct {
	Notes map[string][]byte `json:"notes,omitempty"`
	// Unread lists what is there but past a limit, or no plain file.
	Unread []string `json:"unread,omitempty"`
	// Fresh says that the folder has never been written.
	Fresh bool `json:"fresh,omitempty"`
	// Applied holds the positions of the edits that were made.
	Applied []int `json:"applied,omitempty"`
}
