package kit

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/docker/go-units"

	"github.com/sbx/sbx/internal/plaintext"
)

// item is one thing that a plan asks for. Items of two plans are the same
// thing when their keys are equal; content stands for what text leaves out.
type item struct {
	key, text, content, kit string
	// restricts marks a deny rule, where the risk is in taking it away.
	restricts bool
}

// effect is what the item does, whichever kit asks.
func (it item) effect() [2]string { return [2]string{it.text, it.content} }

// items holds a plan's items by area.
type items map[string][]item

// add records an item that is known by its whole text.
func (all items) add(area, kit, text string) {
	all[area] = append(all[area], item{key: kit + " " + text, text: text, kit: kit})
}

// set records an item whose value can change under one key.
func (all items) set(area, kit, key, text, content string) {
	all[area] = append(all[area], item{key: key, text: text, content: content, kit: kit})
}

func itemsOf(p *Plan) items {
	all := items{}
	if p != nil {
		all.addKits(p)
		all.addSandbox(p)
		all.addNetwork(p)
		all.addStorage(p)
		all.addSteps(p)
	}
	return all
}

func (all items) addKits(p *Plan) {
	for _, kit := range p.Kits {
		all.set("kit", kit.Name, kit.Name, strings.TrimSpace(kit.Name+" "+kit.Version), fmt.Sprint(kit.Digest, kit.Builtin))
		for _, name := range slices.Sorted(maps.Keys(kit.Args)) {
			all.set("argument", kit.Name, kit.Name+"."+name, name+"="+brief(kit.Args[name]), kit.Args[name])
		}
		if kit.Privileged {
			all.add("privilege", kit.Name, "privileged mode")
		}
	}
	for _, license := range p.Licenses {
		all.set("license", license.Kit, license.ID, license.ID, "")
	}
}

func (all items) addSandbox(p *Plan) {
	if p.Image != "" {
		all.set("image", p.Origins.Image, "", p.Image, "")
	}
	if b := p.Build; b != nil {
		text := b.Dockerfile + when(b.Target != "", ", target "+b.Target)
		for _, name := range slices.Sorted(maps.Keys(b.Args)) {
			text += ", " + name + "=" + brief(b.Args[name])
		}
		all.set("build", b.Kit, "", fmt.Sprintf("%s, with %d file%s", text, len(b.Files), when(len(b.Files) != 1, "s")), b.Digest())
	}
	command := plaintext.ShellWords(p.Command(false, nil)...)
	if interactive := plaintext.ShellWords(p.Command(true, nil)...); interactive != command {
		command += ", or with a terminal: " + interactive
	}
	if command != "" {
		all.set("command", p.Origins.Command, "", command, "")
	}
	if cpu := p.Resources.CPU; cpu != 0 {
		all.set("resources", p.Origins.CPU, "cpu", fmt.Sprint("cpu ", cpu), "")
	}
	if memory := p.Resources.MemoryBytes; memory != 0 {
		all.set("resources", p.Origins.Memory, "memory", "memory "+units.BytesSize(float64(memory)), fmt.Sprint(memory))
	}
	if gpu := p.Resources.GPU; gpu != "" {
		all.set("resources", p.Origins.GPU, "gpu", "gpu "+gpu, "")
	}
	for _, variable := range p.Variables {
		all.set("variable", variable.Kit, variable.Name, variable.Name+"="+brief(variable.Value), variable.Value)
	}
	if own := p.Instructions; own.Filename != "" {
		all.set("instructions", own.Kit, "", own.Filename, own.Content)
	}
	for _, mixin := range p.Instructions.Mixins {
		all.set("instructions", mixin.Kit, mixin.Kit, "kits-memory/"+mixin.Kit+".md", mixin.Content)
	}
}

func (all items) addNetwork(p *Plan) {
	for _, rule := range p.Allow {
		all.add("network", rule.Kit, "allow "+rule.Pattern)
	}
	for _, rule := range p.Deny {
		text := "deny " + rule.Pattern
		all["network"] = append(all["network"], item{key: rule.Kit + " " + text, text: text, kit: rule.Kit, restricts: true})
	}
	for _, c := range p.Credentials {
		text := c.Service + when(c.Variable != "", " in "+c.Variable) + when(c.ProxyManaged, ", proxy-managed") + when(c.Required, ", required")
		all.set("credential", c.Kit, c.Service, text, "")
		for _, route := range c.Routes {
			all.add("credential", route.Kit, c.Service+" is sent to "+route.Domain+" as "+route.header())
		}
		if c.OAuth != nil {
			all.addOAuth(c)
		}
	}
	for _, port := range p.Ports {
		all.add("port", port.Kit, strings.TrimSpace(fmt.Sprintf("%d/%s %s", port.Container, cmp.Or(port.Protocol, "tcp4"), port.Name)))
	}
}

func (all items) addStorage(p *Plan) {
	for _, v := range p.Volumes {
		text := v.Path + when(v.Tmpfs, ", tmpfs") + when(v.SizeBytes != 0, ", "+units.BytesSize(float64(v.SizeBytes))) + when(v.Mode != 0, fmt.Sprintf(", mode %04o", v.Mode))
		all.set("volume", v.Kit, v.Path, text, fmt.Sprint(v.SizeBytes))
	}
	addFiles := func(prefix string, files []File) {
		for _, file := range files {
			sum := sha256.Sum256(file.Content)
			all.set("file", file.Kit, prefix+file.Path, prefix+file.Path+when(file.Mode == modeExecutable, ", executable"), string(sum[:]))
		}
	}
	addFiles("~/", p.HomeFiles)
	addFiles("workspace/", p.WorkspaceFiles)
	for _, file := range p.SetupFiles {
		text := file.Path + when(file.Mode != modePlain, fmt.Sprintf(", mode %04o", file.Mode)) + when(file.OnlyIfMissing, ", if missing")
		all.set("file", file.Kit, file.Kit+" "+file.Path, text, file.Content)
	}
}

func (all items) addSteps(p *Plan) {
	for _, step := range p.Install {
		all.add("install", step.Kit, "as "+userLabel(step.User)+": "+strings.TrimSpace(step.Command))
	}
	for _, step := range p.Startup {
		all.add("startup", step.Kit, "as "+userLabel(step.User)+when(step.Background, ", in the background")+": "+plaintext.ShellWords(step.Command...))
	}
}

func userLabel(user string) string {
	switch user {
	case rootUser:
		return "root"
	case agentUser:
		return "agent"
	}
	return user
}

func brief(text string) string {
	if short := fmt.Sprintf("%.80s", text); short != text {
		return short + "..."
	}
	return text
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}
