//go:build embedguest

package guestbin

import "embed"

//go:embed embedded/sbx-storage-darwin_arm64 embedded/sbx-kubernetes-darwin_arm64
var embeddedHelpers embed.FS
