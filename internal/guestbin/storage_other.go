//go:build !embedguest || !(linux || darwin) || !(amd64 || arm64)

package guestbin

import "embed"

// A pattern cannot name the platform, so each that embeds the helper has a file.
var embeddedStorage embed.FS
