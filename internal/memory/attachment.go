package memory

import "strings"

// Mode says what a sandbox may do with a store.
type Mode string

// The modes.
const (
	// ReadOnly undoes the sandbox's changes.
	ReadOnly Mode = "ro"
	// Review holds them until they are accepted or rejected.
	Review Mode = "review"
	// ReadWrite takes them at once.
	ReadWrite Mode = "rw"
	// WriteOnly takes the sandbox's notes, and shows it none.
	WriteOnly Mode = "write-only"
)

// Attachment gives a sandbox a store.
type Attachment struct {
	Store string `json:"store"`
	Mode  Mode   `json:"mode"`
}

// ParseAttachment reads NAME[:MODE]. The default mode is [ReadOnly].
func ParseAttachment(text string) (Attachment, error) {
	name, mode, hasMode := strings.Cut(text, ":")
	a := Attachment{name, ReadOnly}
	if hasMode {
		a.Mode = Mode(mode)
	}
	return a, a.Check()
}

// Check refuses a bad name or an unknown mode.
func (a Attachment) Check() error {
	if err := CheckName(a.Store); err != nil {
		return err
	}
	switch a.Mode {
	case ReadOnly, Review, ReadWrite, WriteOnly:
		return nil
	}
	return refuse(ErrInvalid, "use ro, review, rw or write-only", "memory store %s: there is no mode %.40q", a.Store, a.Mode)
}

// String is the form that [ParseAttachment] reads.
func (a Attachment) String() string { return a.Store + ":" + string(a.Mode) }
