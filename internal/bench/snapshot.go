package main

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

const (
	// workspaceScript adds $2 thousand bytes to the folder $1: a fifth in files
	// of 10 kB, and the rest in four large ones.
	workspaceScript = `mkdir -p $1/small; cd $1
head -c $(($2 * 200)) /dev/urandom | split -b 10000 -d -a 5 - small/
for n in 1 2 3 4; do head -c $(($2 * 200)) /dev/urandom > large-$n; done`

	// changeScript changes $1 thousand bytes. A quarter is inserted in the middle
	// of a large file, which moves all that follows, and a quarter overwrites the
	// middle of another. The rest replaces small files, spread over the whole list.
	changeScript = `cd first; half=$(($(stat -c %s large-1) / 2))
{ head -c $half large-1; head -c $(($1 * 250)) /dev/urandom; tail -c +$((half + 1)) large-1; } > next; mv next large-1
head -c $(($1 * 250)) /dev/urandom | dd of=large-2 seek=$half oflag=seek_bytes conv=notrunc status=none
for name in $(ls small | sed -n '1~200p'); do head -c 10000 /dev/urandom > small/$name; done`

	sumScript = `find . -type f -exec cksum {} + | sort | cksum`
)

func measureSnapshots(b *bench) error {
	kilobytes, changed, place := b.shrunk(500_000), b.shrunk(1000), filepath.Join(b.scratch, "place")
	inside := func(name, script string, args ...string) *exec.Cmd {
		return b.sbx(append([]string{"exec", name, "sh", "-ec", script, "sh"}, args...)...)
	}
	if err := b.do("create", "shell", "--name", box, "--pull", "never"); err != nil {
		return err
	}
	// stored takes and pushes a snapshot, and returns the megabytes that are then here and there.
	stored := func(name string, change *exec.Cmd) (sizes [2]float64, err error) {
		if err := errors.Join(expect(change, ""), b.do("snapshot", "create", box, name), b.do("snapshot", "push", name, place)); err != nil {
			return sizes, err
		}
		if sizes[0], err = b.onDisk(b.state); err == nil {
			sizes[1], err = b.onDisk(place)
		}
		return sizes, err
	}
	before, err := stored("first", inside(box, workspaceScript, "first", fmt.Sprint(kilobytes)))
	if err != nil {
		return err
	}
	if least := min(before[0], before[1]); least < float64(kilobytes)/1000 {
		return fmt.Errorf("the first snapshot takes only %.0f MB", least)
	}
	after, err := stored("second", inside(box, changeScript, fmt.Sprint(changed)))
	if err != nil {
		return err
	}
	work := fmt.Sprintf(" after a %g MB change to a %g MB workspace", float64(changed)/1000, float64(kilobytes)/1000)
	b.under("A second snapshot"+work, after[0]-before[0], 10, "MB")
	b.under("A second push"+work, after[1]-before[1], 10, "MB")

	sum, err := output(inside(box, sumScript))
	if err != nil {
		return err
	}
	err = errors.Join(b.do("snapshot", "rm", "first", "second"), b.do("snapshot", "pull", place, "second"), b.do("create", "--from", "second", "--name", "resumed", "--yes"))
	if err != nil {
		return err
	}
	if err := errors.Join(expect(inside("resumed", sumScript), sum), b.do("rm", "-f", "resumed"), b.do("snapshot", "rm", "second"), expect(b.command("rm", "-r", place), "")); err != nil {
		return err
	}
	small, err := b.snapshotPeaks(place)
	if err != nil {
		return err
	}
	if err := expect(inside(box, workspaceScript, "more", fmt.Sprint(2*kilobytes)), ""); err != nil {
		return err
	}
	large, err := b.snapshotPeaks(place)
	if err != nil {
		return err
	}
	for i, whose := range []string{"daemon", "CLI"} {
		b.row(fmt.Sprintf("The %s's peak memory in a snapshot's round trip, %d MB", whose, 3*kilobytes/1000), figure(large[i], "MB"),
			fmt.Sprintf("%d MB, %s", kilobytes/1000, figure(small[i], "MB")), fmt.Sprintf("%.2f", large[i]/small[i]), fmt.Sprint("at most ", flatRatio), large[i] <= flatRatio*small[i])
	}
	return nil
}

// flatRatio allows for the garbage collector's timing, and for a list of chunks.
const flatRatio = 1.25

// onDisk counts the blocks that a folder takes, in millions of bytes.
func (b *bench) onDisk(folder string) (float64, error) {
	text, err := output(b.command("du", "-sk", folder))
	if err != nil {
		return 0, err
	}
	var kibibytes float64
	_, err = fmt.Sscan(text, &kibibytes)
	return kibibytes * 1024 / 1e6, err
}

// snapshotPeaks takes a snapshot to an empty place and back into the sandbox, and
// returns the most memory that a fresh daemon and any of the commands had.
func (b *bench) snapshotPeaks(place string) (peaks [2]float64, err error) {
	if err := errors.Join(b.do("daemon", "stop"), b.do("ls")); err != nil {
		return peaks, err
	}
	daemon, err := b.daemonMemory()
	if err != nil {
		return peaks, err
	}
	peaks[0], err = peak(daemon, func() (float64, error) {
		for _, step := range []string{"create " + box + " trip", "push trip PLACE", "rm trip", "pull PLACE trip", "restore " + box + " trip --yes", "rm trip"} {
			command := b.sbx("snapshot")
			for word := range strings.FieldsSeq(step) {
				command.Args = append(command.Args, strings.Replace(word, "PLACE", place, 1))
			}
			if _, err := output(command); err != nil {
				return 0, err
			}
			peaks[1] = max(peaks[1], float64(command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)*1024/1e6)
		}
		return 0, nil
	})
	return peaks, errors.Join(err, expect(b.command("rm", "-r", place), ""))
}
