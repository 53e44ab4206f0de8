package userns

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
)

// Process names a launched sandbox's bubblewrap for good: no other process has
// the same number and start in the same boot.
type Process struct {
	PID     int    `json:"pid"`
	Started string `json:"started"`
	Boot    string `json:"boot"`
}

type status struct{ parent, started string }

func readStatus(pid int) (status, error) {
	// Positions in /proc/PID/stat, after the name.
	const parent, started = 1, 19
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= started {
		return status{}, errors.Join(fmt.Errorf("process %d has no status", pid), err)
	}
	return status{fields[parent], fields[started]}, nil
}

func identify(pid int) (Process, error) {
	found, err := readStatus(pid)
	return Process{pid, found.started, readSetting("kernel/random/boot_id")}, err
}

// child returns the guest, which is bubblewrap's only one.
func (p Process) child() (Process, bool) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if found, _ := readStatus(pid); found.parent == strconv.Itoa(p.PID) {
				return Process{pid, found.started, p.Boot}, true
			}
		}
	}
	return Process{}, false
}
