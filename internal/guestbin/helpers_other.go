//go:build !embedguest || !(linux || darwin) || !(amd64 || arm64)

package guestbin

import "embed"

// A pattern cannot name the platform, so each that embeds the helpers has a file.
var embeddedHelpers embed.FS
