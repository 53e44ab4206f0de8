//go:build linux

package process

import (
	"bytes"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A family's tag is its soft limit on file locks, which Linux has not enforced
// since 2.4. Unlike a group, a session or a variable, a limit stays with a
// child that makes itself a daemon, and can be read without the right to trace.
const tagResource = unix.RLIMIT_LOCKS

func newTag() uint64 { return 1<<40 + rand.Uint64N(1<<40) }

// lendTag marks the children that start before restore is called.
func lendTag(tag uint64) (restore func()) {
	var own unix.Rlimit
	if tag == 0 || unix.Getrlimit(tagResource, &own) != nil {
		return func() {}
	}
	// If this is refused, sessions and parents still find most of the family.
	_ = unix.Setrlimit(tagResource, &unix.Rlimit{Cur: tag, Max: own.Max})
	return func() { _ = unix.Setrlimit(tagResource, &own) }
}

// family is a session's leader and every process that came from it.
type family struct {
	leader int
	tag    []byte
	// known holds members' start times, which tell them from later owners of their PIDs.
	known map[int]string
}

func newFamily(leader int, tag uint64) *family {
	f := &family{leader: leader, known: map[int]string{}}
	if tag != 0 {
		f.tag = []byte(" " + strconv.FormatUint(tag, 10) + " ")
	}
	return f
}

// signal signals the members, and reports whether any was alive.
func (f *family) signal(signal unix.Signal) (found bool) {
	processes := livingProcesses()
	children := map[int][]int{}
	var members []int
	for pid, status := range processes {
		if status.session == f.leader || f.known[pid] == status.started || f.isTagged(pid) {
			members = append(members, pid)
		} else {
			children[status.parent] = append(children[status.parent], pid)
		}
	}
	for i := 0; i < len(members); i++ {
		pid := members[i]
		members = append(members, children[pid]...)
		f.known[pid] = processes[pid].started
		_ = unix.Kill(pid, signal)
	}
	return len(members) > 0
}

func (f *family) isTagged(pid int) bool {
	if f.tag == nil {
		return false
	}
	limits, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/limits")
	return bytes.Contains(limits, f.tag)
}

type processStatus struct {
	parent, session int
	started         string
}

// livingProcesses leaves out zombies and the guest.
func livingProcesses() map[int]processStatus {
	// Positions in /proc/PID/stat, after the name.
	const state, parent, session, started = 0, 1, 3, 19
	processes := map[int]processStatus{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || pid == os.Getpid() {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		if len(fields) <= started || fields[state] == "Z" {
			continue
		}
		status := processStatus{started: fields[started]}
		status.parent, _ = strconv.Atoi(fields[parent])
		status.session, _ = strconv.Atoi(fields[session])
		processes[pid] = status
	}
	return processes
}
