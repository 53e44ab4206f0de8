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
		o, err := startOrigin()
		if err != nil {
			return err
		}
		defer o.Close()
		proxied, err := b.routeFromSandbox(o)
		if err != nil {
			return err
		}
		daemon, err := decode[struct{ PID int }](b.sbx("daemon", "status", "--json"))
		if err != nil {
			return err
		}
		if err := errors.Join(os.Remove(b.clientProgram()), b.idlePods(daemon.PID, func() int { return cluster.Requests(namespace) })); err != nil {
			return err
		}
		return b.busyPod(daemon.PID, proxied)
	})
}

// templateName returns the engine's name for the shell template, which the stand-in node shares.
func (b *bench) templateName() (string, error) {
	container, err := b.createBox()
	if err != nil {
		return "", err
	}
	id, err := output(b.docker("inspect", "--format", "{{.Image}}", container))
	if err := errors.Join(err, b.do("rm", "--force", box)); err != nil {
		return "", err
	}
	return output(b.docker("image", "inspect", "--format", "{{index .RepoTags 0}}", id))
}

func (b *bench) idlePods(daemon int, requests func() int) error {
	more, minute := b.shrunk(30), time.Minute/time.Duration(b.shrink)
	time.Sleep(minute / 6)
	one, err := usageOf(daemon)
	for i := 0; i < more && err == nil; i++ {
		err = b.create(fmt.Sprint(box, "-", i))
	}
	if err != nil {
		return err
	}
	time.Sleep(minute / 6)
	before, err := usageOf(daemon)
	asked := requests()
	time.Sleep(minute)
	after, later := usageOf(daemon)
	if err := errors.Join(err, later); err != nil {
		return err
	}
	note("Kubernetes: memory with one idle sandbox", one.megabytes, "MB")
	note(fmt.Sprintf("Kubernetes: memory for each of %d more", more), (after.megabytes-one.megabytes)/float64(more), "MB")
	note("Kubernetes: open files for each", float64(after.files-one.files)/float64(more), "")
	note("Kubernetes: processor time for each, idle", (after.seconds-before.seconds)*1000/minute.Minutes()/float64(more+1), "ms a minute")
	note(fmt.Sprintf("Kubernetes: API requests for all %d, idle", more+1), float64(requests()-asked)/minute.Minutes(), "a minute")
	return expect(b.sbx("exec", fmt.Sprint(box, "-", more-1), "hostname"), fmt.Sprint(box, "-", more-1))
}

func (b *bench) busyPod(daemon int, proxied route) error {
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
