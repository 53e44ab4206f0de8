//go:build embedguest

package guestbin

import "embed"

//go:embed embedded/sbx-storage-linux_amd64 embedded/sbx-kubernetes-linux_amd64
var embeddedHelpers embed.FS
