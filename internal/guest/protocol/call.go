package protocol

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"

	"golang.org/x/crypto/ssh"
)

// Calls are types of SSH channel that the daemon opens. It sends one request
// and reads one [Reply].
const (
	CallHello         = "hello@sbx"          // nothing → Hello
	CallSetup         = "setup@sbx"          // Setup → nothing
	CallWriteFiles    = "write-files@sbx"    // a count, then each FileHeader and its content → nothing
	CallReadFile      = "read-file@sbx"      // ReadRequest → a size, then the content
	CallFolder        = "folder@sbx"         // a path → Folder
	CallStartup       = "startup@sbx"        // []StartupStep → nothing
	CallStartupStatus = "startup-status@sbx" // nanoseconds to wait → StartupStatus
	CallStart         = "start@sbx"          // ProcessSpec → an ID
	CallProcesses     = "processes@sbx"      // nothing → []ProcessInfo
	CallAttach        = "attach@sbx"         // an ID → nothing, then frames both ways
	CallKill          = "kill@sbx"           // an ID → nothing
	CallForward       = "forward@sbx"        // Forward → nothing, then bytes or Datagrams both ways
)

// EgressChannel is the type of SSH channel that a relayed guest opens for each
// connection to the proxy.
const EgressChannel = "egress@sbx"

// Limits on one message, in bytes.
const (
	MaxRequest = 16 << 20
	MaxReply   = 2 << 20
)

// Codes of an [Error] that callers tell apart.
const (
	CodeNotExist        = "not-exist"
	CodeQuota           = "quota"
	CodeCommandNotFound = "command-not-found"
	CodeNotExecutable   = "not-executable"
	CodeNoProcess       = "no-process"
	CodeProcessLimit    = "process-limit"
)

// Error is a call's failure.
type Error struct {
	Code    string `json:"code,omitempty"`
	Message string `json:"message"`
}

// Error returns the message.
func (e *Error) Error() string { return e.Message }

// Errorf returns an [Error] with a code.
func Errorf(code, format string, arguments ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, arguments...)}
}

// Reply answers a call.
type Reply[T any] struct {
	Error  *Error `json:"error,omitempty"`
	Result T      `json:"result"`
}

// FileHeader precedes Size bytes of a file's content.
type FileHeader struct {
	File
	Size int64 `json:"size"`
}

// ReadRequest asks for a regular file of at most Limit bytes.
type ReadRequest struct {
	Path  string `json:"path"`
	Limit int64  `json:"limit"`
}

// SSHConfig returns the algorithms of both sides, chosen for speed: the
// connection is private before SSH begins.
func SSHConfig() ssh.Config {
	return ssh.Config{
		KeyExchanges: []string{ssh.KeyExchangeCurve25519},
		Ciphers:      []string{ssh.CipherAES128GCM},
	}
}

// WriteMessage writes a value as a 32-bit length and JSON.
func WriteMessage(w io.Writer, value any) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	_, err = w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...))
	return err
}

// ReadMessage reads one message of at most limit bytes, and nothing beyond it.
func ReadMessage(r io.Reader, limit uint32, value any) error {
	var length uint32
	if err := binary.Read(r, binary.BigEndian, &length); err != nil {
		return err
	}
	if length > limit {
		return fmt.Errorf("a message of %d bytes exceeds the limit of %d", length, limit)
	}
	body := make([]byte, length)
	if _, err := io.ReadFull(r, body); err != nil {
		return err
	}
	return json.Unmarshal(body, value)
}
