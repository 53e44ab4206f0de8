package stage

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// caused is an error with a [Result.Cause].
type caused struct {
	error
	cause string
}

func (c caused) Unwrap() error { return c.error }

func because(cause string, err error) error {
	if err == nil {
		return nil
	}
	return caused{err, cause}
}

// Run does the job that the back end sends.
func Run() error {
	runtime.LockOSThread() // capabilities belong to the thread that will call exec
	var job Job
	if err := json.NewDecoder(os.NewFile(JobFD, "job")).Decode(&job); err != nil {
		return fmt.Errorf("read the job, which only sbx gives: %w", err)
	}
	var result Result
	if err := job.run(&result); err != nil {
		result.Error = err.Error()
		if known, ok := errors.AsType[caused](err); errors.Is(err, unix.ENOSYS) {
			result.Cause = CauseKernel
		} else if ok {
			result.Cause = known.cause
		}
	}
	return json.NewEncoder(os.NewFile(ResultFD, "result")).Encode(result)
}

func (j Job) run(result *Result) (err error) {
	// Whoever started the daemon may have left it descriptors.
	if err := unix.CloseRange(JobFD, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return because(CauseKernel, os.NewSyscallError("close_range", err))
	}
	// This changes nothing, but takes a capability.
	if err := unix.Chroot("/"); err != nil {
		return because(CauseNoRights, fmt.Errorf("a user namespace gives no rights here: %w", err))
	}
	unix.Umask(0o022)
	if j.Launch != nil {
		return j.Launch.run(j.OneID)
	}
	if err := becomeRoot(j.OneID); err != nil {
		return err
	}
	switch {
	case j.Probe:
		return probe()
	case j.Unpack != nil:
		result.Amount, err = j.Unpack.run(os.Stdin, j.OneID)
		return err
	case j.Copy != nil:
		if err := copyTree(j.Copy.From, j.Copy.To); err != nil {
			return err
		}
		result.Amount.Bytes = measure(j.Copy.To)
		return flush(j.Copy.To)
	}
	for _, path := range j.Measure {
		result.Sizes = append(result.Sizes, measure(path))
	}
	// Workspaces are mounted only in a sandbox's own namespace, so none is below.
	for _, path := range j.Remove {
		err = errors.Join(err, removeTree(path))
	}
	return err
}

func becomeRoot(oneID bool) error {
	if oneID {
		return nil
	}
	err := errors.Join(syscall.Setgroups(nil), syscall.Setresgid(0, 0, 0), syscall.Setresuid(0, 0, 0))
	if err != nil {
		return fmt.Errorf("become the namespace's root: %w", err)
	}
	return nil
}

func (u Unpack) run(archive io.Reader, oneID bool) (Amount, error) {
	// From here on, no link or name in the archive leads anywhere else.
	if err := errors.Join(os.MkdirAll(u.Into, 0o755), unix.Chroot(u.Into), unix.Chdir("/")); err != nil {
		return Amount{}, err
	}
	amount, err := u.extract(archive, oneID)
	if err == nil { // the sender checks a digest at the very end
		_, err = io.CopyN(io.Discard, archive, mostPadding)
		if err == nil {
			return amount, errors.New("the archive goes on after its end")
		} else if errors.Is(err, io.EOF) {
			return amount, flush("/")
		}
	}
	return amount, err
}

// flush keeps a power cut from leaving an image that has a name and half its files.
func flush(folder string) error {
	file, err := os.Open(folder)
	if err != nil {
		return err
	}
	defer file.Close()
	return os.NewSyscallError("syncfs", unix.Syncfs(int(file.Fd())))
}
