package stage

import (
	"encoding/binary"
	"fmt"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"
)

// Offsets in struct seccomp_data. The arguments' are those of their low halves.
const (
	atNumber = 0
	atArch   = 4
	atFirst  = 16
	atSecond = 24
)

const (
	allow   = unix.SECCOMP_RET_ALLOW
	refuse  = unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
	unknown = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
	pretend = unix.SECCOMP_RET_ERRNO // with no error

	// firstX32 starts a second numbering of amd64's calls.
	firstX32 = 0x40000000
)

type program []unix.SockFilter

func load(offset uint32) program {
	return program{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}}
}

func answer(verdict uint32) program { return program{{Code: unix.BPF_RET | unix.BPF_K, K: verdict}} }

// when runs then, which must answer, if what was loaded passes the test.
func when(test uint16, value uint32, then ...program) program {
	body := slices.Concat(then...)
	return append(program{{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jf: uint8(len(body))}}, body...)
}

func each(verdict uint32, values ...uint32) (all program) {
	for _, value := range values {
		all = append(all, when(unix.BPF_JEQ, value, answer(verdict))...)
	}
	return all
}

// filter returns a seccomp program that refuses the calls which Docker's default
// refuses and which no missing capability already stops.
func filter(oneID bool) ([]byte, error) {
	arch := map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}[runtime.GOARCH]
	if arch == 0 {
		return nil, fmt.Errorf("the local back end has no system call filter for %s", runtime.GOARCH)
	}
	var namespaces uint32 = unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWPID | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP
	var owners program
	if oneID {
		// Package managers give up if they cannot change an owner or a user.
		owners = each(pretend, append(oldChowns(), unix.SYS_FCHOWN, unix.SYS_FCHOWNAT, unix.SYS_SETGROUPS,
			unix.SYS_SETUID, unix.SYS_SETREUID, unix.SYS_SETRESUID, unix.SYS_SETGID, unix.SYS_SETREGID, unix.SYS_SETRESGID)...)
	} else {
		namespaces |= unix.CLONE_NEWUSER // with one ID, the guest makes these for agent
	}
	native := slices.Concat(
		load(atNumber),
		when(unix.BPF_JGE, firstX32, answer(unknown)),
		when(unix.BPF_JEQ, unix.SYS_IOCTL, load(atSecond), each(refuse, unix.TIOCSTI, unix.TIOCLINUX), answer(allow)),
		// A network namespace does not hold a socket to the hypervisor.
		when(unix.BPF_JEQ, unix.SYS_SOCKET, load(atFirst), each(refuse, unix.AF_VSOCK, unix.AF_ALG), answer(allow)),
		when(unix.BPF_JEQ, unix.SYS_CLONE, load(atFirst), when(unix.BPF_JSET, namespaces, answer(refuse)), answer(allow)),
		when(unix.BPF_JEQ, unix.SYS_UNSHARE, load(atFirst), when(unix.BPF_JSET, namespaces|unix.CLONE_NEWTIME, answer(refuse)), answer(allow)),
		// Its flags are out of a filter's sight. C libraries then use clone.
		each(unknown, unix.SYS_CLONE3),
		each(refuse,
			unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD,
			unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER, unix.SYS_SYSLOG, unix.SYS_FANOTIFY_INIT,
			unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_OPEN_TREE, unix.SYS_MOVE_MOUNT, unix.SYS_MOUNT_SETATTR,
			unix.SYS_FSOPEN, unix.SYS_FSCONFIG, unix.SYS_FSMOUNT, unix.SYS_FSPICK, unix.SYS_SETNS, unix.SYS_OPEN_BY_HANDLE_AT,
			unix.SYS_QUOTACTL, unix.SYS_QUOTACTL_FD, unix.SYS_MOVE_PAGES, unix.SYS_MIGRATE_PAGES),
		owners, answer(allow),
	)
	// Another architecture's calls have other numbers.
	return binary.Append(nil, binary.NativeEndian, slices.Concat(load(atArch), when(unix.BPF_JEQ, arch, native), answer(unknown)))
}
