package protocol

// Tool is the first argument of [BinaryPath] when it runs as an ordinary
// process. The second is one of the names below.
const Tool = "tool"

const (
	// ToolSFTP serves SFTP on its standard streams, from the working directory.
	ToolSFTP = "sftp"
	// ToolDial takes "tcp" or "unix" and an address. Once connected it writes
	// one byte, and then joins its standard streams to the connection. What it
	// receives it writes as [Datagrams], of which an empty one is the end.
	ToolDial = "dial"
	// ToolLinkSkills takes an agent's folder of skills, and "whole" or "each".
	ToolLinkSkills = "link-skills"
	// ToolScan reads the files, and speaks as package filetree does on its standard streams.
	ToolScan = "scan"
	// ToolApply makes the files, and speaks likewise.
	ToolApply = "apply"
	// ToolNotes reads a [NotesRequest] and writes a [Notes], as JSON.
	ToolNotes = "notes"
)

const (
	// SkillsFolder is where the shared store of skills is mounted.
	SkillsFolder = "/.sbx/skills"
	// SSHAgentSocket appears once a process has it as its SSH_AUTH_SOCK.
	SSHAgentSocket = "/run/ssh-agent.sock"
	// SSHAgentPath is where, at [GatewayHost], the guest posts one message for
	// the user's SSH agent, without its length.
	SSHAgentPath = "/ssh-agent"
	// MaxSSHAgentMessage is OpenSSH's own limit.
	MaxSSHAgentMessage = 256 << 10
	// SSHAgentFailure is the message SSH_AGENT_FAILURE.
	SSHAgentFailure = "\x05"
)
