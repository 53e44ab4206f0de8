package e2e

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/volume"
	"github.com/docker/docker/client"
	"golang.org/x/sys/unix"
)

// smallDisk is a file system of the test's own.
type smallDisk struct {
	t      *testing.T
	folder string
}

func newSmallDisk(t *testing.T, mebibytes int) smallDisk {
	if os.Getuid() != 0 {
		t.Skip("only root can mount a small disk")
	}
	folder, err := os.MkdirTemp(shared, "disk")
	check(t, err)
	check(t, unix.Mount("tmpfs", folder, "tmpfs", 0, fmt.Sprintf("size=%dm,mode=755", mebibytes)))
	t.Cleanup(func() { check(t, unix.Unmount(folder, unix.MNT_DETACH)) })
	return smallDisk{t, folder}
}

func (d smallDisk) fill() (free func()) {
	file, err := os.CreateTemp(d.folder, "filler")
	check(d.t, err)
	defer file.Close()
	for zeros := make([]byte, 1<<20); err == nil; {
		_, err = file.Write(zeros)
	}
	contains(d.t, err.Error(), "no space left")
	return func() { check(d.t, os.Remove(file.Name())) }
}

// ownEngine is one that a test may end. Its one image is BusyBox.
type ownEngine struct {
	engine
	disk    smallDisk
	host    string
	run     string
	process *exec.Cmd
}

const busyboxImage = "sbx-test/busybox:1"

func startOwnEngine(t *testing.T) *ownEngine {
	e := &ownEngine{disk: newSmallDisk(t, 64)}
	needProgram(t, "dockerd")
	needProgram(t, "busybox")
	e.run = newSmallDisk(t, 64).folder
	e.host = "unix://" + filepath.Join(e.run, "docker.sock")
	docker, err := client.NewClientWithOpts(client.WithHost(e.host), client.WithAPIVersionNegotiation())
	check(t, err)
	e.engine = engine{t, docker}
	writeFile(t, filepath.Join(e.run, "daemon.json"), "{}")
	t.Cleanup(func() {
		e.end(syscall.SIGTERM)
		docker.Close()
	})
	e.start()

	program, _ := exec.LookPath("busybox")
	content := readFile(t, program)
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	check(t, writer.WriteHeader(&tar.Header{Name: "bin/sh", Mode: 0o755, Size: int64(len(content))}))
	_, err = io.WriteString(writer, content)
	check(t, err)
	check(t, writer.Close())
	answer, err := e.ImageImport(t.Context(), image.ImportSource{Source: &archive, SourceName: "-"}, busyboxImage, image.ImportOptions{})
	check(t, err)
	_, _ = io.Copy(io.Discard, answer)
	check(t, answer.Close())
	return e
}

func (e *ownEngine) start() {
	name := "sbx-test-" + filepath.Base(e.run)
	e.process = exec.Command("dockerd", "--host", e.host, "--pidfile", e.run+"/pid", "--config-file", e.run+"/daemon.json",
		"--data-root", e.disk.folder+"/docker", "--exec-root", e.run+"/exec", "--containerd-namespace", name, "--containerd-plugins-namespace", name+"-plugins",
		"--iptables=false", "--ip-forward=false", "--ip-masq=false", "--bridge=none")
	log, err := os.Create(e.run + "/log")
	check(e.t, err)
	defer log.Close()
	e.process.Stderr = log
	check(e.t, e.process.Start())
	eventually(e.t, "the engine to start", func() bool {
		if processState(e.process.Process.Pid) == "Z" {
			e.t.Fatal(readFile(e.t, log.Name()))
		}
		_, err := e.Ping(e.t.Context())
		return err == nil
	})
}

func (e *ownEngine) end(signal os.Signal) {
	_ = e.process.Process.Signal(signal)
	_ = e.process.Wait() // it may have been killed
	// Its containerd dies with it, but where nobody reaps that, the next engine takes it for alive.
	record := filepath.Join(e.run, "exec/containerd/containerd.pid")
	if text, err := os.ReadFile(record); err == nil {
		pid, _ := strconv.Atoi(string(text))
		eventually(e.t, "containerd to end", func() bool { return processState(pid) == "" || processState(pid) == "Z" })
		check(e.t, os.Remove(record))
	}
}

func (e *ownEngine) holds(containers, volumes int) {
	e.t.Helper()
	eventually(e.t, fmt.Sprintf("%d containers and %d volumes", containers, volumes), func() bool {
		made, err := e.ContainerList(e.t.Context(), container.ListOptions{All: true})
		check(e.t, err)
		stored, err := e.VolumeList(e.t.Context(), volume.ListOptions{})
		check(e.t, err)
		return len(made) == containers && len(stored.Volumes) == volumes
	})
}

// userOfOwnEngine has a sandbox, "box", and a check that it has lost nothing.
func userOfOwnEngine(t *testing.T) (u *user, e *ownEngine, whole func()) {
	t.Parallel()
	e = startOwnEngine(t)
	u = newBareUser(t, os.Getuid())
	u.env = append(u.env, "DOCKER_HOST="+e.host)
	site := u.internet().http(hello, "own-rule.test")
	u.create("box", "--template", busyboxImage)
	u.must("policy", "allow", "network", "--sandbox", "box", "own-rule.test")
	u.sh("box", "echo container > ~/file; echo volume > ~/.history/file")
	return u, e, func() {
		t.Helper()
		equal(t, "box's files and rule", u.sh("box", "cat ~/file ~/.history/file; wget -qO- http://own-rule.test:"+site.port), "container\nvolume\nhello")
	}
}

func TestFaultEngineRestarts(t *testing.T) {
	u, e, whole := userOfOwnEngine(t)
	for _, signal := range []os.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		mark := fmt.Sprint("installing-", int(signal.(syscall.Signal)))
		var output strings.Builder
		creation := u.command("create", "shell", ".", "--name", "other", "--template", busyboxImage, "--yes",
			"--kit", u.mixin("slow", fmt.Sprintf(`setup: {install: [{command: 'touch "$WORKSPACE_DIR/%s"; sleep 600'}]}`, mark)))
		creation.Stderr = &output
		check(t, creation.Start())
		eventually(t, "the install step", func() bool { return exists(filepath.Join(u.work, mark)) })

		e.end(signal)
		equal(t, "the status with no engine", u.sandboxes()[0].Status, "unknown")
		u.refused([]string{"stop", "box"}, e.host, "Hint:")
		e.start()

		if creation.Wait() == nil {
			t.Error("a creation succeeded whose container had ended")
		}
		contains(t, output.String(), "setup.install[0]")
		whole()
		u.create("other", "--template", busyboxImage)
		u.must("rm", "-f", "other")
		e.holds(1, 1)
	}
}

func TestFaultEngineDiskFills(t *testing.T) {
	u, e, whole := userOfOwnEngine(t)
	free := e.disk.fill()
	u.refused([]string{"create", "shell", ".", "--name", "other", "--template", busyboxImage}, "no space left", "make room")
	u.refused([]string{"kit", "add", "box", u.mixin("more", ""), "--yes"}, "no space left", "make room")
	free()
	whole()
	u.create("other", "--template", busyboxImage)
	e.holds(2, 2)

	contains(t, u.run("exec", "other", "sh", "-c", "cat /dev/zero > ~/huge").stderr, "No space left")
	u.must("rm", "-f", "other")
	whole()
	e.holds(1, 1)
}
