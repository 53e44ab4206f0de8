package api

// SSHAgentHeader carries the caller's SSH_AUTH_SOCK, query-escaped. While
// forwarding is on, sandboxes use the one that was sent last.
const SSHAgentHeader = "Sbx-Ssh-Agent"
