package spec

import (
	"maps"
	"math"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/sbx/sbx/internal/yamltree"
)

var (
	imageName = lazyRegexp(`^[A-Za-z0-9\[][A-Za-z0-9_.:/@+\[\]-]*$`)
	userName  = lazyRegexp(`^\w[\w.-]*(:\w[\w.-]*)?$`)
)

func validateSandbox(s *Spec, r *report) {
	sandbox := s.Sandbox
	switch {
	case sandbox.Image != "" && !imageName().MatchString(sandbox.Image):
		r.errorf("sandbox.image", "%.80q is not an image reference such as example.com/agent:1.0", sandbox.Image)
	case s.Kind != KindMixin && s.Extends == "" && sandbox.Build == nil:
		r.require("sandbox.image", sandbox.Image)
	}
	if len(sandbox.Entrypoint) > 0 && sandbox.Entrypoint[0] == "" {
		r.errorf("sandbox.entrypoint[0]", "must name the program to run")
	}
	if cpu := sandbox.Resources.CPU; cpu < 0 || math.IsNaN(cpu) || math.IsInf(cpu, 0) {
		r.errorf("sandbox.resources.cpu", "must be a number of processors, or 0 for no limit")
	}
	r.checkSize("sandbox.resources.memory", sandbox.Resources.Memory)
	if build := sandbox.Build; build != nil {
		r.checkInsideKit("sandbox.build.context", build.Context)
		r.checkInsideKit("sandbox.build.dockerfile", build.Dockerfile)
		for i, platform := range build.Platforms {
			if !strings.HasPrefix(platform, "linux/") {
				r.errorf(yamltree.Item("sandbox.build.platforms", i), "%.40q is not a platform such as linux/amd64", platform)
			}
		}
	}
}

func (r *report) checkInsideKit(field, value string) {
	if clean := path.Clean(value); path.IsAbs(clean) || strings.HasPrefix(clean+"/", "../") {
		r.errorf(field, "must be a relative path inside the kit")
	}
}

func validateInstructions(s *Spec, r *report) {
	const field = "agentInstructions.filename"
	switch name := s.AgentInstructions.Filename; {
	case name == "":
		if s.Kind == KindSandbox && s.Extends == "" && s.AgentInstructions.Content != "" {
			r.warnf(field, "is missing, so the content is not written; name the file that the agent reads, such as AGENTS.md")
		}
	case s.Kind == KindMixin:
		r.warnf(field, "is ignored in a mixin, whose content goes to kits-memory/NAME.md")
	case name == "." || name == ".." || strings.ContainsAny(name, `/\`) || strings.ContainsFunc(name, unicode.IsControl):
		r.errorf(field, "%.80q must be a file name with no folder, such as AGENTS.md", name)
	}
}

func validatePorts(ports []Port, r *report) {
	for i, port := range ports {
		field := yamltree.Item("ports", i)
		if port.Container < 1 || port.Container > math.MaxUint16 {
			r.errorf(field+".container", "must be a port from 1 to 65535")
		}
		if !slices.Contains([]string{"", "tcp", "udp"}, port.Protocol) {
			r.errorf(field+".protocol", "must be tcp or udp, not %.40q", port.Protocol)
		}
	}
}

func validateVariables(variables map[string]string, r *report) {
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		field := "environment.variables." + name
		r.checkVariableName(field, name)
		const onlyWayOut = "a sandbox reaches the network only through sbx's own proxy, whatever this says; remove it, and for a company proxy run on the host: sbx settings set %s"
		switch strings.ToUpper(name) {
		case "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY":
			r.warnf(field, onlyWayOut, "proxy URL")
		case "NO_PROXY":
			r.warnf(field, onlyWayOut, "no_proxy HOSTS")
		}
		switch name {
		case "HOME", "USER", "SHELL", "PATH", "LD_PRELOAD", "LD_LIBRARY_PATH", "WORKSPACE_DIR":
			r.warnf(field, "is reserved, and sbx may override it; for shells, export it in /etc/sandbox-persistent.sh")
		}
		for _, prefix := range []string{"DASH_", "SBX_", "DOCKER_"} {
			if strings.HasPrefix(name, prefix) {
				r.warnf(field, "names that start with %s are reserved, and sbx may override them", prefix)
			}
		}
	}
}

func validateVolumes(volumes []Volume, r *report) {
	seen := map[string]bool{}
	for i, volume := range volumes {
		field := yamltree.Item("volumes", i)
		r.checkSandboxPath(field+".path", volume.Path)
		if volume.Path != "" && seen[path.Clean(volume.Path)] {
			r.errorf(field+".path", "%.80q is listed twice", volume.Path)
		}
		seen[path.Clean(volume.Path)] = true
		if volume.Type != "" && volume.Type != "tmpfs" {
			r.errorf(field+".type", "must be tmpfs, or left out for storage that lasts, not %.40q", volume.Type)
		}
		r.checkSize(field+".size", volume.Size)
		r.checkMode(field+".mode", volume.Mode)
	}
}

func validateSetup(setup Setup, r *report) {
	for i, step := range setup.Install {
		field := yamltree.Item("setup.install", i)
		r.require(field+".command", step.Command)
		r.checkUser(field+".user", step.User)
	}
	for i, step := range setup.Startup {
		field := yamltree.Item("setup.startup", i)
		if len(step.Command) == 0 {
			r.errorf(field+".command", "is required: a list of the program and its arguments")
		} else if step.Command[0] == "" {
			r.errorf(field+".command[0]", "must name the program to run")
		}
		r.checkUser(field+".user", step.User)
	}
	for i, file := range setup.Files {
		field := yamltree.Item("setup.files", i)
		r.checkSandboxPath(field+".path", file.Path)
		r.checkMode(field+".mode", file.Mode)
	}
}

func (r *report) checkUser(field, user string) {
	if user != "" && !userName().MatchString(user) {
		r.errorf(field, "%.40q is not a user's name or number, such as root, agent or 1000", user)
	}
}
