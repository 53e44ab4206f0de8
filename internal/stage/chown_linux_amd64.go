package stage

import "golang.org/x/sys/unix"

func oldChowns() []uint32 { return []uint32{unix.SYS_CHOWN, unix.SYS_LCHOWN} }
