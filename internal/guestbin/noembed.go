//go:build !embedguest

package guestbin

import "embed"

var embedded embed.FS
