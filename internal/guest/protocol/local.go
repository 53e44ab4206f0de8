package protocol

// What the local back end's sandboxes have in place of setuid programs.
const (
	// InitLocal is "init socket" for a guest that also serves SudoSocket.
	InitLocal = "init-local"
	// SudoPath is a link to BinaryPath, which under that name asks PID 1 to run a command.
	SudoPath = "/usr/local/bin/sudo"
	// SudoSocket is in /dev, which is new at each boot and in no snapshot.
	SudoSocket = "/dev/.sbx-sudo.sock"
)
