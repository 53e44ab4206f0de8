package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// side is sbx or docker, with its name for the same container.
type side struct {
	program func(...string) *exec.Cmd
	target  string
}

// transfers is a random file on the host, and the two ways to move it.
type transfers struct {
	*bench
	ours, peer side
	mebibytes  int
	file       string
}

func newTransfers(b *bench) (transfers, error) {
	container, err := b.createBox()
	if err != nil {
		return transfers{}, err
	}
	t := transfers{b, side{b.sbx, box}, side{b.docker, container}, b.shrunk(1024), filepath.Join(b.scratch, "payload")}
	file, err := os.Create(t.file)
	if err != nil {
		return t, err
	}
	// Synced, so that writing it back does not fall into a measurement.
	return t, errors.Join(writeRepeated(file, randomBlock(), t.mebibytes*mebibyte), file.Sync(), file.Close())
}

func (t transfers) both(work, peerName string, transfer func(side) (float64, error)) comparison {
	return comparison{
		work: fmt.Sprintf("%d MiB %s", t.mebibytes, work), peerName: peerName,
		ours: rate(t.mebibytes, func() (float64, error) { return transfer(t.ours) }),
		peer: rate(t.mebibytes, func() (float64, error) { return transfer(t.peer) }),
		unit: "MiB/s", rounds: 3, atLeast: 1.5,
	}
}

func measureStreams(b *bench) error {
	t, err := newTransfers(b)
	if err != nil {
		return err
	}
	return b.compare(
		t.both("into `exec`", "`docker exec`", t.streamIn),
		t.both("out of `exec`", "`docker exec`", func(s side) (float64, error) { return streamOut(s, t.mebibytes) }),
	)
}

func (t transfers) streamIn(s side) (float64, error) {
	file, err := os.Open(t.file)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	command := s.program("exec", "-i", s.target, "wc", "-c")
	command.Stdin = file
	return milliseconds(func() error { return expect(command, fmt.Sprint(t.mebibytes*mebibyte)) })
}

func streamOut(s side, mebibytes int) (float64, error) {
	var received counter
	command := s.program("exec", s.target, "dd", "if=/dev/zero", "bs=1M", fmt.Sprint("count=", mebibytes))
	command.Stdout = &received
	elapsed, err := milliseconds(func() error { return expect(command, "") })
	if err == nil && int(received) != mebibytes*mebibyte {
		err = fmt.Errorf("%s gave %d bytes, not %d", command, received, mebibytes*mebibyte)
	}
	return elapsed, err
}

func measureCopies(b *bench) error {
	t, err := newTransfers(b)
	if err != nil {
		return err
	}
	want, err := output(b.command("cksum", t.file))
	if err != nil {
		return err
	}
	want = strings.TrimSuffix(want, t.file)
	const inside = "/var/tmp/payload"
	asRoot := func(args ...string) *exec.Cmd {
		return b.docker(append([]string{"exec", "--user", "0", t.peer.target}, args...)...)
	}
	err = b.compare(t.both("in with `cp`", "`docker cp`", func(s side) (float64, error) {
		elapsed, err := timed(s.program, "cp", t.file, s.target+":"+inside)()
		if err != nil {
			return 0, err
		}
		return elapsed, errors.Join(expect(asRoot("cksum", inside), want+inside), expect(asRoot("rm", inside), ""))
	}))
	if err != nil {
		return err
	}
	if err := b.do("cp", t.file, box+":"+inside); err != nil {
		return err
	}
	if err := expect(asRoot("sync", inside), ""); err != nil {
		return err
	}
	outside := filepath.Join(b.scratch, "copy")
	return b.compare(t.both("out with `cp`", "`docker cp`", func(s side) (float64, error) {
		elapsed, err := timed(s.program, "cp", s.target+":"+inside, outside)()
		if err != nil {
			return 0, err
		}
		return elapsed, errors.Join(expect(b.command("cksum", outside), want+outside), os.Remove(outside))
	}))
}

func randomBlock() []byte {
	block := make([]byte, mebibyte)
	_, _ = rand.Read(block) // never fails
	return block
}

func writeRepeated(w io.Writer, block []byte, size int) error {
	for ; size > 0; size -= len(block) {
		if _, err := w.Write(block[:min(size, len(block))]); err != nil {
			return err
		}
	}
	return nil
}

// counter discards what it counts.
type counter int

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}
