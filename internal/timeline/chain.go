package timeline

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/sbx/sbx/internal/atomicfile"
	"github.com/sbx/sbx/internal/hint"
)

const formatVersion = 1

// lane is a class of records with a queue and a retention of its own, so that
// a flood in one costs the others nothing.
type lane int

const (
	controlLane lane = iota
	commandLane
	callLane
	requestLane
	lanes
)

func (l lane) String() string {
	return [lanes]string{"control actions", "commands", "agents' actions", "requests"}[l]
}

// laneOf keeps whatever a sandbox can bring about at will out of the first two.
func laneOf(r Record) lane {
	switch {
	case r.Kind == Request:
		return requestLane
	case r.Actor == "sandbox", r.Kind == Tool, r.Kind == MCP, r.Actor == "daemon" && (r.Kind == Approval || r.Kind == Command):
		return callLane
	case r.Kind == Command:
		return commandLane
	}
	return controlLane
}

// links holds the hash of the latest record of each lane. A record's hash covers
// them all, so it vouches for every earlier one whichever lane retention shortens.
type links [lanes]string

func (l links) pack() []byte {
	packed := make([]byte, int(lanes)*sha256.Size)
	for i, hash := range l {
		raw, _ := hex.DecodeString(hash) // an empty lane is all zeros
		copy(packed[i*sha256.Size:(i+1)*sha256.Size], raw)
	}
	return packed
}

func unpack(packed []byte) (l links) {
	for i := 0; i < len(l) && len(packed) >= sha256.Size; i, packed = i+1, packed[sha256.Size:] {
		if hash := [sha256.Size]byte(packed); hash != [sha256.Size]byte{} {
			l[i] = hex.EncodeToString(hash[:])
		}
	}
	return l
}

// row is a record as it is stored.
type row struct {
	Record
	lane  lane
	links []byte
}

// digest puts each field's length before it, so that no text can move between fields.
func (r row) digest() string {
	number := func(n int64) string { return strconv.FormatInt(n, 10) }
	var text []byte
	for _, field := range []string{
		number(formatVersion), string(r.links), number(int64(r.lane)), number(r.ID), number(r.Time.UnixNano()),
		r.Actor, r.Sandbox, r.SandboxID, string(r.Kind), r.Action, r.Subject, r.Detail, number(r.Count),
	} {
		text = append(binary.BigEndian.AppendUint64(text, uint64(len(field))), field...)
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:])
}

type mark struct {
	ID   int64  `json:"id"`
	Hash string `json:"hash"`
}

// ends says where the chain begins and stops.
type ends struct {
	Last  mark  `json:"last"`
	Heads links `json:"heads"`
	// Cuts holds the last record that retention took from each lane.
	Cuts [lanes]mark `json:"cuts"`
}

// anchor is kept outside the database, which alone could not show that it was cut short.
type anchor struct {
	Version int `json:"version"`
	ends
	// Next is what the ends will be if the write under way succeeds.
	Next *ends `json:"next,omitempty"`
	// Open stays set if the writer is killed.
	Open bool `json:"open"`
}

// readAnchor returns nil for one that is missing or damaged.
func readAnchor(path string) (*anchor, error) {
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	var a anchor
	usable := json.Unmarshal(text, &a) == nil && a.Version == formatVersion
	if a.Version > formatVersion {
		return nil, hint.With(fmt.Errorf("%s was written by a newer release of sbx", path), "upgrade sbx")
	}
	if !usable {
		return nil, nil
	}
	return &a, nil
}

func (a anchor) write(path string) error {
	a.Version = formatVersion
	text, err := json.Marshal(a)
	if err != nil {
		return err
	}
	return atomicfile.Replace(path, text, 0o600)
}
