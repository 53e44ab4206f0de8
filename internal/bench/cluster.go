package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sbx/sbx/internal/kubetest"
)

// measureCluster finds what a sandbox on Kubernetes costs the daemon and its helper together.
func measureCluster(b *bench) error {
	image, err := b.templateName()
	if err != nil {
		return err
	}
	defer kubetest.Stop()
	return b.asTest(func(t *standInTest) error {
		cluster := kubetest.Shared(t)
		namespace := cluster.Namespace(t)
		b.environment = []string{"KUBECONFIG=" + cluster.Kubeconfig(t, namespace), "SBX_BACKEND=kubernetes"}
		b.creation = []string{"--copy", "--template", image}
		t.Cleanup(func() { _ = b.do("rm", "--all", "--force") }) // the group's own removal reports what is left
		if err := errors.Join(b.do("daemon", "stop"), b.do("settings", "set", "kubernetes.initImage", cluster.InitImage(t))); err != nil {
			return err
		}
		daemon, err := b.idlePods(func() int { return cluster.Requests(namespace) })
		if err != nil {
			return err
		}
		return b.busyPod(daemon)
	})
}

// templateName returns the engine's name for the shell template, which the stand-in node shares.
func (b *bench) templateName() (string, error) {
	id, err := b.templateID()
	if err != nil {
		return "", err
	}
	return output(b.docker("image", "inspect", "--format", "{{index .RepoTags 0}}", id))
}

// idlePods returns the daemon's process ID.
func (b *bench) idlePods(requests func() int) (int, error) {
	more, minute := b.shrunk(30), time.Minute/time.Duration(b.shrink)
	if err := b.create("first"); err != nil {
		return 0, err
	}
	daemon, err := decode[struct{ PID int }](b.sbx("daemon", "status", "--json"))
	if err != nil {
		return 0, err
	}
	time.Sleep(minute / 6)
	one, err := usageOf(daemon.PID)
	for i := 0; i < more && err == nil; i++ {
		err = b.create(fmt.Sprint("idle-", i))
	}
	if err != nil {
		return 0, err
	}
	time.Sleep(minute / 6)
	before, err := usageOf(daemon.PID)
	asked := requests()
	time.Sleep(minute)
	after, later := usageOf(daemon.PID)
	asked = requests() - asked
	if err := errors.Join(err, later, expect(b.sbx("exec", "idle-0", "hostname"), "idle-0")); err != nil {
		return 0, err
	}
	note("Kubernetes: memory with one idle sandbox", one.megabytes, "MB")
	note(fmt.Sprintf("Kubernetes: memory for each of %d more", more), (after.megabytes-one.megabytes)/float64(more), "MB")
	note("Kubernetes: open files for each", float64(after.files-one.files)/float64(more), "files")
	note(fmt.Sprintf("Kubernetes: processor time for all %d, idle", more+1), (after.seconds-before.seconds)*1000/minute.Minutes(), "ms a minute")
	note(fmt.Sprintf("Kubernetes: API requests for all %d, idle", more+1), float64(asked)/minute.Minutes(), "a minute")
	return daemon.PID, nil
}

func (b *bench) busyPod(daemon int) error {
	o, err := startOrigin()
	if err != nil {
		return err
	}
	defer o.Close()
	proxied, err := b.routeFromSandbox(o)
	if err != nil {
		return err
	}
	// spent runs the client, and gives the processor's milliseconds for each request.
	spent := func(size int, flags ...string) (float64, loadResult, error) {
		before, err := usageOf(daemon)
		result, failure := proxied.load(1, size, flags...)
		after, later := usageOf(daemon)
		return (after.seconds - before.seconds) * 1000 / float64(result.Requests), result, errors.Join(err, failure, later)
	}
	each, _, err := spent(1024, "-clients", "16", "-for", (time.Duration(b.shrunk(5000)) * time.Millisecond).String())
	if err != nil {
		return err
	}
	note("Kubernetes: processor time for 1000 intercepted requests", each*1000, "ms")
	size := b.shrunk(512)
	each, result, err := spent(size * mebibyte)
	if err == nil {
		note(fmt.Sprintf("Kubernetes: an intercepted download of %d MiB", size), float64(size)/result.Seconds, "MiB/s")
		note("Kubernetes: processor time for each MiB of it", each/float64(size), "ms")
	}
	return err
}

// usage is that of a process and its children. seconds is processor time.
type usage struct {
	megabytes, seconds float64
	files              int
}

func usageOf(pid int) (sum usage, err error) {
	pids := []string{fmt.Sprint(pid)}
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		children, _ := os.ReadFile(list) // its thread may have ended
		pids = append(pids, strings.Fields(string(children))...)
	}
	if len(pids) != 2 {
		return sum, fmt.Errorf("the daemon has %d children, not just its helper", len(pids)-1)
	}
	for _, pid := range pids {
		status, noStatus := os.ReadFile("/proc/" + pid + "/status")
		resident, noSize := megabytes(string(status), "VmRSS")
		files, noFiles := os.ReadDir("/proc/" + pid + "/fd")
		threads, _ := filepath.Glob("/proc/" + pid + "/task/*/schedstat")
		for _, thread := range threads {
			var nanoseconds float64
			text, unread := os.ReadFile(thread)
			_, unparsed := fmt.Sscan(string(text), &nanoseconds)
			sum.seconds, err = sum.seconds+nanoseconds/1e9, errors.Join(err, unread, unparsed)
		}
		sum.megabytes, sum.files, err = sum.megabytes+resident, sum.files+len(files), errors.Join(err, noStatus, noSize, noFiles)
	}
	return sum, err
}
