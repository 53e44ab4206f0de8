package api

import "time"

// MaxExecOutput bounds each output of an [ExecResult].
const MaxExecOutput = 4 << 20

// ExecRequest runs a command to its end, for a client that cannot attach.
type ExecRequest struct {
	// Command, Env, User, Dir and Timeout are as in [ProcessRequest].
	Command []string      `json:"command"`
	Env     []string      `json:"env,omitempty"`
	User    string        `json:"user,omitempty"`
	Dir     string        `json:"dir,omitempty"`
	Timeout time.Duration `json:"timeout,omitempty"`
	Stdin   string        `json:"stdin,omitempty"`
}

// ExecResult holds text: a byte that is not UTF-8 is replaced.
type ExecResult struct {
	ExitCode int    `json:"exit_code"`
	Stdout   string `json:"stdout"`
	Stderr   string `json:"stderr"`
	// Truncated says that an output was longer than [MaxExecOutput].
	Truncated bool `json:"truncated,omitempty"`
}
