package userns

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/stage"
)

// Runner starts stages.
type Runner struct {
	Identity
	// Folder is where a job's relative paths start.
	Folder string
	// Guest returns the path of the guest for this host.
	Guest func(context.Context) (string, error)
}

// Do runs a job that is no launch. input may be nil.
func (r Runner) Do(ctx context.Context, job stage.Job, input io.Reader) (stage.Result, error) {
	command, err := r.command(ctx)
	if err != nil {
		return stage.Result{}, err
	}
	var feed io.WriteCloser
	if input != nil {
		if feed, err = command.StdinPipe(); err != nil {
			return stage.Result{}, err
		}
	}
	broken := make(chan error, 1)
	result, ended, err := r.converse(ctx, command, job, func() error {
		if input != nil {
			go func() {
				source := &watchedReader{Reader: input}
				_, _ = io.Copy(feed, source)
				broken <- source.failure // before the stage can see the end
				_ = feed.Close()
			}()
		}
		return nil
	})
	if command.Process != nil {
		if exit := command.Wait(); err == nil && !ended {
			err = errors.Join(errors.New("the helper for the sandboxes' files ended early"), exit)
		}
	}
	select {
	case failure := <-broken:
		if failure != nil {
			err = failure
		}
	default:
	}
	return result, err
}

// watchedReader tells a source's failure from that of the destination.
type watchedReader struct {
	io.Reader
	failure error
}

func (w *watchedReader) Read(buffer []byte) (int, error) {
	n, err := w.Reader.Read(buffer)
	if !errors.Is(err, io.EOF) {
		w.failure = err
	}
	return n, err
}

// Launch starts a sandbox that outlives this process. Nothing runs in it unless
// record succeeds. trees become the descriptors from [stage.FirstTreeFD] on.
func (r Runner) Launch(ctx context.Context, launch stage.Launch, trees []*os.File, log *os.File, record func(Process) error) error {
	command, err := r.command(ctx)
	if err != nil {
		return err
	}
	command.Stdout, command.Stderr, command.ExtraFiles = log, log, trees
	var process Process
	_, _, err = r.converse(ctx, command, stage.Job{Launch: &launch}, func() (err error) {
		if process, err = identify(command.Process.Pid); err != nil {
			return err
		}
		return record(process)
	})
	if err == nil {
		go func() {
			_ = process.Wait(context.Background()) // unlike the next, this holds no thread
			_ = command.Wait()
		}()
	} else if command.Process != nil {
		_ = command.Wait()
	}
	return err
}

func (r Runner) command(ctx context.Context) (*exec.Cmd, error) {
	guest, err := r.Guest(ctx)
	return &exec.Cmd{Path: guest, Args: []string{"sbx-guest", stage.Command}, Dir: r.Folder, Env: []string{}}, err
}

// converse starts a stage, gives it its IDs and its job, and reads its result if
// it has one. After an error, the stage is dying or was never started.
func (r Runner) converse(ctx context.Context, command *exec.Cmd, job stage.Job, started func() error) (result stage.Result, answered bool, err error) {
	theirJob, jobs, noPipe := os.Pipe()
	results, theirResult, err := os.Pipe()
	defer jobs.Close()
	defer results.Close()
	if err = errors.Join(noPipe, err); err == nil {
		command.ExtraFiles, command.SysProcAttr = append([]*os.File{theirJob, theirResult}, command.ExtraFiles...), attributes(job.Mounts())
		err = explainStart(command.Start())
	}
	_, _ = theirJob.Close(), theirResult.Close()
	if err != nil {
		return result, false, err
	}
	kill := func() { _ = command.Process.Kill() }
	spare := context.AfterFunc(ctx, kill)
	job.OneID = r.Kind == OneID
	if err = r.giveIDs(command.Process.Pid); err == nil {
		err = started()
	}
	if err == nil {
		err = json.NewEncoder(jobs).Encode(job)
	}
	if err == nil {
		answered = json.NewDecoder(results).Decode(&result) == nil
		err = explainResult(result, r.Folder)
	}
	if !spare() {
		err = context.Cause(ctx)
	}
	if err != nil {
		kill()
	}
	return result, answered, err
}

func (r Runner) giveIDs(pid int) error {
	users, groups := r.mapping(r.UID, r.FirstUID), r.mapping(r.GID, r.FirstGID)
	if r.Kind == Subordinate {
		forGroups := make(chan error)
		go func() { forGroups <- mapWith("newgidmap", pid, groups) }()
		return errors.Join(mapWith("newuidmap", pid, users), <-forGroups)
	}
	write := func(name, content string) error {
		return os.WriteFile(fmt.Sprintf("/proc/%d/%s", pid, name), []byte(content), 0)
	}
	var err error
	if r.Kind == OneID {
		err = write("setgroups", "deny")
	}
	if err = errors.Join(err, write("uid_map", users), write("gid_map", groups)); err != nil {
		return hint.With(fmt.Errorf("give a user namespace its IDs: %w", err), "%s", namespaceAdvice(readSetting))
	}
	return nil
}

func mapWith(program string, pid int, mapping string) error {
	command := exec.Command(Program(program), append([]string{strconv.Itoa(pid)}, strings.Fields(mapping)...)...)
	command.Env = []string{}
	if output, err := command.CombinedOutput(); err != nil {
		return hint.With(fmt.Errorf("%s did not give a user namespace its IDs: %w: %s", program, err, strings.TrimSpace(string(output))),
			"check your lines in /etc/subuid and /etc/subgid, and that the daemon may run setuid programs and has your usual group")
	}
	return nil
}
