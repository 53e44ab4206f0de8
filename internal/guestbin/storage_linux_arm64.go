//go:build embedguest

package guestbin

import "embed"

//go:embed embedded/sbx-storage-linux_arm64
var embeddedStorage embed.FS
