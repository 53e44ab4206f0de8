package kubetest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/pkg/stdcopy"
	corev1 "k8s.io/api/core/v1"
)

// containerPrefix names the runtime that the node acts like: it never looks at a pod's network again.
const containerPrefix = "containerd://"

// waitError keeps a container waiting, for one of the kubelet's reasons.
type waitError struct{ reason, message string }

func (e *waitError) Error() string { return e.message }

func (p *pod) labels() map[string]string {
	return map[string]string{clusterLabel: p.node.cluster.folder, podLabel: string(p.spec.UID)}
}

func (p *pod) security() *corev1.PodSecurityContext {
	return cmp.Or(p.spec.Spec.SecurityContext, &corev1.PodSecurityContext{})
}

func (p *pod) startPause() error {
	n, spec := p.node, p.spec.Spec
	if spec.HostNetwork || spec.HostPID || spec.HostIPC {
		return errors.New("the stand-in node shares none of the host's namespaces")
	}
	hostname := cmp.Or(spec.Hostname, strings.TrimRight(p.spec.Name[:min(63, len(p.spec.Name))], "-."))
	host := &container.HostConfig{NetworkMode: "none", IpcMode: "shareable", CapDrop: []string{"ALL"}, Sysctls: map[string]string{}}
	for _, sysctl := range p.security().Sysctls {
		host.Sysctls[sysctl.Name] = sysctl.Value
	}
	made, err := n.engine.ContainerCreate(context.WithoutCancel(n.ctx),
		&container.Config{Image: n.busybox, Cmd: []string{"sleep", "86400"}, Hostname: hostname, Labels: p.labels()}, host, nil, nil, "")
	if err != nil {
		return err
	}
	p.pause = made.ID
	if err := n.engine.ContainerStart(n.ctx, p.pause, container.StartOptions{}); err != nil {
		return err
	}
	state, err := n.engine.ContainerInspect(n.ctx, p.pause)
	if err != nil {
		return err
	}
	address, err := n.network.attach(state.State.Pid)
	if err != nil {
		return err
	}
	p.mu.Lock()
	p.status.PodIP, p.status.PodIPs = address, []corev1.PodIP{{IP: address}}
	p.mu.Unlock()
	return errors.Join(
		writeFile(filepath.Join(p.folder, "hosts"), hostsFile(spec, address, hostname), 0o644),
		writeFile(filepath.Join(p.folder, "resolv.conf"), resolverFile(p.spec), 0o644))
}

func (p *pod) createContainer(c corev1.Container) (id, imageID string, err error) {
	n := p.node
	image, err := n.engine.ImageInspect(n.ctx, c.Image)
	switch {
	case cerrdefs.IsNotFound(err) && c.ImagePullPolicy == corev1.PullNever:
		return "", "", &waitError{"ErrImageNeverPull", fmt.Sprintf("Container image %q is not present with pull policy of Never", c.Image)}
	case cerrdefs.IsNotFound(err):
		return "", "", &waitError{"ErrImagePull", fmt.Sprintf("failed to pull and unpack image %[1]q: failed to resolve reference %[1]q: not found", c.Image)}
	case cerrdefs.IsInvalidArgument(err):
		return "", "", &waitError{"InvalidImageName", fmt.Sprintf("Failed to apply default image tag %q: %v", c.Image, err)}
	case err != nil:
		return "", "", err
	}
	config := &container.Config{
		Image: image.ID, User: image.Config.User, WorkingDir: c.WorkingDir, OpenStdin: c.Stdin, Labels: p.labels(),
		Healthcheck: &container.HealthConfig{Test: []string{"NONE"}},
	}
	shared := "container:" + p.pause
	host := &container.HostConfig{NetworkMode: container.NetworkMode(shared), IpcMode: container.IpcMode(shared), LogConfig: container.LogConfig{Type: "json-file"}}
	if memory := c.Resources.Limits.Memory().Value(); memory > 0 {
		host.Memory, host.MemorySwap = memory, memory
	}
	if cpu := c.Resources.Limits.Cpu().MilliValue(); cpu > 0 {
		host.CPUPeriod, host.CPUQuota = 100_000, max(cpu*100, 1000)
	}
	if err := errors.Join(p.setCommand(c, config), p.confine(c, config, host), p.setMounts(c, host)); err != nil {
		return "", "", &waitError{"CreateContainerConfigError", err.Error()}
	}
	// Not cancelled, so that the sweeper comes after it.
	made, err := n.engine.ContainerCreate(context.WithoutCancel(n.ctx), config, host, nil, nil, "")
	return made.ID, image.ID, err
}

// confine applies the security contexts.
func (p *pod) confine(c corev1.Container, config *container.Config, host *container.HostConfig) error {
	all, own := p.security(), cmp.Or(c.SecurityContext, &corev1.SecurityContext{})
	is := func(flag *bool) bool { return flag != nil && *flag }
	if is(own.Privileged) {
		return errors.New("the stand-in node runs no privileged container")
	}
	if uid := cmp.Or(own.RunAsUser, all.RunAsUser); uid != nil {
		config.User = fmt.Sprint(*uid)
	}
	user, _, _ := strings.Cut(cmp.Or(config.User, "0"), ":")
	if gid := cmp.Or(own.RunAsGroup, all.RunAsGroup); gid != nil {
		config.User = fmt.Sprint(user, ":", *gid)
	}
	if is(cmp.Or(own.RunAsNonRoot, all.RunAsNonRoot)) && (user == "0" || strings.Trim(user, "0123456789") != "") {
		return errors.New("container has runAsNonRoot and image will run as root")
	}
	for _, gid := range all.SupplementalGroups {
		host.GroupAdd = append(host.GroupAdd, fmt.Sprint(gid))
	}
	if all.FSGroup != nil {
		host.GroupAdd = append(host.GroupAdd, fmt.Sprint(*all.FSGroup))
	}
	if own.Capabilities != nil {
		for _, name := range own.Capabilities.Add {
			host.CapAdd = append(host.CapAdd, string(name))
		}
		for _, name := range own.Capabilities.Drop {
			host.CapDrop = append(host.CapDrop, string(name))
		}
	}
	host.ReadonlyRootfs = is(own.ReadOnlyRootFilesystem)
	if own.AllowPrivilegeEscalation != nil && !*own.AllowPrivilegeEscalation {
		host.SecurityOpt = append(host.SecurityOpt, "no-new-privileges")
	}
	// Unlike Docker, Kubernetes filters no system call unless asked.
	if profile := cmp.Or(own.SeccompProfile, all.SeccompProfile); profile == nil || profile.Type == corev1.SeccompProfileTypeUnconfined {
		host.SecurityOpt = append(host.SecurityOpt, "seccomp=unconfined")
	}
	return nil
}

func (p *pod) messageFile(c corev1.Container) string {
	return filepath.Join(p.folder, "messages", c.Name)
}

func (p *pod) setMounts(c corev1.Container, host *container.HostConfig) error {
	taken := map[string]bool{}
	bind := func(source, target string, readOnly bool) {
		if !taken[target] {
			taken[target] = true
			host.Mounts = append(host.Mounts, mount.Mount{Type: mount.TypeBind, Source: source, Target: target, ReadOnly: readOnly})
		}
	}
	for _, m := range c.VolumeMounts {
		source, err := subPath(p.volumes[m.Name], m.SubPath)
		if err != nil {
			return fmt.Errorf("failed to prepare subPath for volumeMount %q of container %q: %w", m.Name, c.Name, err)
		}
		bind(source, m.MountPath, m.ReadOnly || p.isProjected(m.Name))
	}
	bind(filepath.Join(p.folder, "hosts"), "/etc/hosts", false)
	bind(filepath.Join(p.folder, "resolv.conf"), "/etc/resolv.conf", host.ReadonlyRootfs)
	bind(p.messageFile(c), c.TerminationMessagePath, false)
	return writeFile(p.messageFile(c), nil, 0o666)
}

// wait starts a container, calls running, and stays until the container has ended.
func (p *pod) wait(c corev1.Container, id string, running func()) corev1.ContainerStateTerminated {
	n := p.node
	if err := n.engine.ContainerStart(n.ctx, id, container.StartOptions{}); err != nil {
		return corev1.ContainerStateTerminated{ExitCode: 128, Reason: "StartError", Message: err.Error()}
	}
	running()
	defer context.AfterFunc(p.stopping, func() {
		if made, err := n.engine.ContainerInspect(n.ctx, id); err == nil {
			_ = n.engine.ContainerKill(n.ctx, id, cmp.Or(made.Config.StopSignal, "TERM"))
		}
	})()
	defer context.AfterFunc(p.killed, func() { _ = n.engine.ContainerKill(n.ctx, id, "KILL") })()
	exited, failed := n.engine.ContainerWait(n.ctx, id, container.WaitConditionNotRunning)
	end := corev1.ContainerStateTerminated{Reason: "Completed"}
	select {
	case exit := <-exited:
		end.ExitCode = int32(exit.StatusCode)
	case err := <-failed:
		return corev1.ContainerStateTerminated{ExitCode: 137, Reason: "ContainerStatusUnknown", Message: err.Error()}
	}
	message, _ := os.ReadFile(p.messageFile(c))
	message = message[max(0, len(message)-4096):]
	if end.ExitCode != 0 {
		end.Reason = "Error"
		if state, err := n.engine.ContainerInspect(n.ctx, id); err == nil && state.State.OOMKilled {
			end.Reason = "OOMKilled"
		}
		if len(message) == 0 && c.TerminationMessagePolicy == corev1.TerminationMessageFallbackToLogsOnError {
			var log bytes.Buffer
			_ = n.copyLog(n.ctx, &log, id, container.LogsOptions{Tail: "80"})
			message = log.Bytes()[max(0, log.Len()-2048):]
		}
	}
	end.Message = string(message)
	return end
}

func (n *node) copyLog(ctx context.Context, to io.Writer, id string, options container.LogsOptions) error {
	options.ShowStdout, options.ShowStderr = true, true
	log, err := n.engine.ContainerLogs(ctx, id, options)
	if err != nil {
		return err
	}
	defer log.Close()
	_, err = stdcopy.StdCopy(to, to, log)
	return err
}
