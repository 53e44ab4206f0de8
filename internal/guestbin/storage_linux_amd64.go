//go:build embedguest

package guestbin

import "embed"

//go:embed embedded/sbx-storage-linux_amd64
var embeddedStorage embed.FS
