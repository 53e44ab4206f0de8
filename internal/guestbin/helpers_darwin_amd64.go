//go:build embedguest

package guestbin

import "embed"

//go:embed embedded/sbx-storage-darwin_amd64 embedded/sbx-kubernetes-darwin_amd64
var embeddedHelpers embed.FS
