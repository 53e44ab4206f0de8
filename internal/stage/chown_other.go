//go:build linux && !amd64

package stage

func oldChowns() []uint32 { return nil }
