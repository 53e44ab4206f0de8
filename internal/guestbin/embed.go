//go:build embedguest

package guestbin

import "embed"

// The tag keeps a plain `go build` from embedding guests that an earlier
// `make build` made from other source.
//
//go:embed embedded/sbx-guest-*
var embedded embed.FS
