package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/hint"
)

// Protected is a host path that must stay out of every sandbox.
type Protected struct {
	Path string
	// What names it in an error, such as "your home directory".
	What string
	// Contents protects everything below the path too.
	Contents bool
}

// HasWorkspace reports whether the first mount is the working directory, or its clone's source.
func HasWorkspace(mounts []Mount) bool { return len(mounts) > 0 && !mounts[0].Extra }

// ResolveMounts returns the mounts with their real sources and their targets
// filled in. It refuses one that would expose a protected path or the host's
// system, or cover a part of the sandbox that sbx writes to.
func ResolveMounts(mounts []Mount, protected []Protected) ([]Mount, error) {
	resolved := make([]Mount, 0, len(mounts))
	for i, mount := range mounts {
		var err error
		if mount.Sent {
			err = checkSent(mount)
		} else if mount.Source, err = resolveSource(mount.Source, i == 0 && !mount.Extra); err == nil {
			err = checkExposure("mount", mount.Source, protected)
		}
		if err != nil {
			return nil, err
		}
		if mount.Target == "" {
			mount.Target = mount.Source
		}
		mount.Target = path.Clean(mount.Target)
		if err := checkTarget(mount, resolved); err != nil {
			return nil, hint.With(err, "mount it at another path, written as PATH:TARGET")
		}
		resolved = append(resolved, mount)
	}
	if err := checkCloneMount(resolved); err != nil {
		return nil, err
	}
	return resolved, checkMountPoints(SharedMounts(resolved))
}

// checkMountPoints keeps the engine from making folders in the user's project.
func checkMountPoints(mounts []Mount) error {
	for i, mount := range mounts {
		if point, nested := onHost(slices.Delete(slices.Clone(mounts), i, i+1), mount.Target); nested {
			if _, err := os.Lstat(point.String()); err != nil {
				return hint.With(fmt.Errorf("cannot mount %s inside another workspace: %w", mount.Source, err), "create %s first, or choose another target", point)
			}
		}
	}
	return nil
}

func resolveSource(source string, primary bool) (string, error) {
	if !filepath.IsAbs(source) {
		return "", fmt.Errorf("workspace %q is not an absolute path", source)
	}
	resolved, err := filepath.EvalSymlinks(source)
	if errors.Is(err, fs.ErrNotExist) {
		return "", hint.With(fmt.Errorf("workspace %s does not exist", source), "create it, or name another folder")
	}
	if err != nil {
		return "", fmt.Errorf("workspace %s: %w", source, err)
	}
	info, err := os.Stat(resolved)
	switch {
	case err != nil:
		return "", fmt.Errorf("workspace %s: %w", source, err)
	case primary && !info.IsDir():
		return "", hint.With(fmt.Errorf("workspace %s is not a folder", source), "name the project's folder first")
	case !info.IsDir() && !info.Mode().IsRegular():
		return "", hint.With(fmt.Errorf("refusing to mount %s: it is a socket, pipe or device", source), "mount only folders and plain files")
	}
	return resolved, nil
}

// CheckSendable refuses to copy what [ResolveMounts] would refuse to mount.
func CheckSendable(source string, protected []Protected) error {
	return checkExposure("send", source, protected)
}

func checkExposure(verb, source string, protected []Protected) (err error) {
	defer func() { err = hint.With(err, "name a project folder instead, as in: sbx run claude ~/code/my-project") }()
	protected = append([]Protected{
		{Path: "/", What: "the whole file system"},
		{Path: "/proc", What: "the host's processes", Contents: true},
		{Path: "/sys", What: "the host's kernel settings", Contents: true},
		{Path: "/dev", What: "the host's devices"},
	}, protected...)
	for _, p := range protected {
		if p.Path == "" {
			continue
		}
		holds, inside := encloses(source, p.Path), encloses(p.Path, source)
		switch {
		case holds && inside:
			return fmt.Errorf("refusing to %s %s: it is %s", verb, source, p.What)
		case holds:
			return fmt.Errorf("refusing to %s %s: it holds %s (%s)", verb, source, p.What, p.Path)
		case inside && p.Contents:
			return fmt.Errorf("refusing to %s %s: it is part of %s (%s)", verb, source, p.What, p.Path)
		}
	}
	return nil
}

// encloses reports whether inner is outer or lies below it, as written or by
// way of links. It compares files, not names, so that case-insensitive file
// systems and bind mounts cannot disguise a folder.
func encloses(outer, inner string) bool {
	outerInfo, err := os.Stat(outer)
	if err != nil {
		return false
	}
	for _, current := range []string{realPath(inner), filepath.Join(realPath(filepath.Dir(inner)), filepath.Base(inner))} {
		for ; ; current = filepath.Dir(current) {
			if info, err := os.Lstat(current); err == nil && os.SameFile(info, outerInfo) {
				return true
			}
			if current == filepath.Dir(current) {
				break
			}
		}
	}
	return false
}

// realPath resolves the links in as much of name as exists.
func realPath(name string) string {
	if resolved, err := filepath.EvalSymlinks(name); err == nil || name == filepath.Dir(name) {
		return resolved
	}
	return filepath.Join(realPath(filepath.Dir(name)), filepath.Base(name))
}

func checkTarget(mount Mount, earlier []Mount) error {
	if !path.IsAbs(mount.Target) {
		return fmt.Errorf("cannot mount %s at %q: that is not an absolute path", mount.Source, mount.Target)
	}
	if slices.ContainsFunc(earlier, func(m Mount) bool { return m.Target == mount.Target }) {
		return fmt.Errorf("two workspaces are mounted at %s", mount.Target)
	}
	needed := []string{protocol.AgentHome, "/etc/passwd", "/etc/group", "/usr/bin", "/usr/lib", "/bin", "/sbin", "/lib", "/dev"}
	neededWhole := []string{path.Dir(protocol.BinaryFolder), "/proc", "/sys", "/etc/ssl/certs", "/etc/sudoers.d", "/etc/profile.d", "/usr/local/share/ca-certificates"}
	for _, system := range slices.Concat(needed, neededWhole) {
		if within(mount.Target, system) || slices.Contains(neededWhole, system) && within(system, mount.Target) {
			return fmt.Errorf("cannot mount %s at %s: the sandbox needs its own %s", mount.Source, mount.Target, system)
		}
	}
	return nil
}

// CheckVolumes refuses a volume that would cover the guest, or for which the
// engine would make a folder in the user's project.
func CheckVolumes(volumes []Volume, mounts []Mount) error {
	for _, volume := range volumes {
		target := path.Clean(volume.Path)
		if target == "/" || slices.ContainsFunc([]string{path.Dir(protocol.BinaryFolder), "/proc", "/sys"}, func(own string) bool { return within(own, target) }) {
			return hint.With(fmt.Errorf("a volume cannot be mounted at %s, which the sandbox needs", target), "change volumes[].path in the kit")
		}
		for _, mount := range SharedMounts(mounts) {
			if within(mount.Target, target) {
				return hint.With(fmt.Errorf("the volume at %s would lie in the workspace %s", target, mount.Source),
					"change volumes[].path in the kit, or mount the workspace elsewhere with PATH:TARGET")
			}
		}
	}
	return nil
}

// CheckApart says why a volume that is apart cannot be at a clean path.
func CheckApart(target, workspace string, mounts []Mount, others []Volume) error {
	overlaps := func(other string) bool { return within(other, target) || within(target, other) }
	switch {
	case checkTarget(Mount{Target: target}, nil) != nil || within(target, workspace):
		return errors.New("the sandbox needs what is there")
	case slices.ContainsFunc(mounts, func(m Mount) bool { return within(target, m.Target) || !m.Sent && overlaps(m.Target) }):
		return errors.New("that would overlap a folder of the host's")
	case slices.ContainsFunc(others, func(v Volume) bool { return within(target, v.Path) || v.Apart && overlaps(v.Path) }):
		return errors.New("that would overlap another volume")
	}
	return nil
}

// within reports whether the clean sandbox path inner is outer or below it.
func within(outer, inner string) bool {
	return inner == outer || strings.HasPrefix(inner, strings.TrimSuffix(outer, "/")+"/")
}

// checkSources refuses a source that is no longer what was approved. The
// engine follows links anew at each start, and the agent may have made one.
func checkSources(mounts []Mount) error {
	for _, mount := range mounts {
		resolved, err := filepath.EvalSymlinks(mount.Source)
		if err == nil && resolved != mount.Source {
			err = fmt.Errorf("it has become a link to %s", resolved)
		}
		if err != nil {
			return hint.With(fmt.Errorf("workspace %s cannot be mounted: %w", mount.Source, err),
				"put the folder back, or remove the sandbox and create it again")
		}
	}
	return nil
}
