//go:build embedguest

package guestbin

import "embed"

//go:embed embedded/sbx-storage-linux_arm64 embedded/sbx-kubernetes-linux_arm64
var embeddedHelpers embed.FS
