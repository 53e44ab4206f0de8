package protocol

import (
	"encoding/binary"
	"fmt"
	"io"
)

// ReadSSHAgentMessage reads one message from an SSH agent or its client.
func ReadSSHAgentMessage(r io.Reader) ([]byte, error) {
	var length uint32
	if err := binary.Read(r, binary.BigEndian, &length); err != nil {
		return nil, err
	}
	if length == 0 || length > MaxSSHAgentMessage {
		return nil, fmt.Errorf("an SSH agent's message cannot have %d bytes", length)
	}
	message := make([]byte, length)
	_, err := io.ReadFull(r, message)
	return message, err
}

// WriteSSHAgentMessage writes a message behind its length.
func WriteSSHAgentMessage(w io.Writer, message []byte) error {
	_, err := w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(message))), message...))
	return err
}
