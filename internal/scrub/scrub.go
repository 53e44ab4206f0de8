// Package scrub takes out of a sandbox's files what belongs to that sandbox or
// its host alone, so that they can become a template.
package scrub

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/sbx/sbx/internal/guest/protocol"
)

const (
	imageAgentID = 1000
	guestFolder  = "/.sbx"
	// Files that need editing are small. Larger ones pass unread.
	largestEdited = 4 << 20
	mostHeldBack  = 64 << 20
)

// Rules describe one sandbox. Paths are absolute.
type Rules struct {
	// UID and GID are the agent's in the sandbox.
	UID, GID int
	ProxyCA  []byte
	// Drop lists files and folders to leave out.
	Drop []string
	// Sentinels maps the base name of a credential file to the values that mark
	// it as one, wherever a link has put it.
	Sentinels map[string][]string
	// Mounts are where the host's folders were. The empty folders that the
	// engine made for them are left out.
	Mounts []string
}

// Archive copies a root file system, as a tar archive, without what the rules
// name and without what the guest adds to any sandbox.
func Archive(to io.Writer, from io.Reader, rules Rules) error {
	rules.Drop = append(slices.Clone(rules.Drop), guestFolder, protocol.JavaTrustStorePath, "/.dockerenv")
	s := &scrubber{Rules: rules, out: tar.NewWriter(to), gone: map[string]bool{}, held: map[string]bool{}, added: certificateNames(rules.ProxyCA)}
	for in := tar.NewReader(from); ; {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return s.finish()
		} else if err != nil {
			return err
		}
		if err := s.copy(header, in); err != nil {
			return fmt.Errorf("%s: %w", absolute(header.Name), err)
		}
	}
}

type file struct {
	*tar.Header
	content []byte
}

type scrubber struct {
	Rules
	out        *tar.Writer
	gone, held map[string]bool
	// added names the certificates that sbx gave the sandbox.
	added map[string]bool
	// bundles come last, since the record of added certificates follows them.
	bundles   []file
	heldBytes int
	// mountPoints are written only if something turns up inside.
	mountPoints []*tar.Header
}

// lazily keeps a pattern out of the start-up time of every command.
func lazily(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

func absolute(name string) string { return path.Join("/", name) }

func within(name, folder string) bool { return name == folder || strings.HasPrefix(name, folder+"/") }

func (s *scrubber) copy(header *tar.Header, content io.Reader) error {
	name := absolute(header.Name)
	s.renumber(header)
	switch {
	case s.drops(name, header):
		s.gone[name] = true
		return nil
	case s.isMountPoint(name, header):
		s.mountPoints = append(s.mountPoints, header)
		return nil
	case header.Typeflag == tar.TypeLink && s.held[absolute(header.Linkname)]:
		s.bundles = append(s.bundles, file{header, nil})
		return nil
	case header.Typeflag != tar.TypeReg || header.Size > largestEdited || !s.mayEdit(name):
		return s.write(header, content)
	}
	original, err := io.ReadAll(content)
	if err != nil {
		return err
	}
	edited := s.edit(name, original)
	switch {
	case len(edited) == 0 && len(original) > 0 && name != protocol.CABundlePath:
		s.gone[name] = true
		return nil
	case isPEM(name) && within(name, "/etc"):
		if s.heldBytes += len(edited); s.heldBytes > mostHeldBack {
			return fmt.Errorf("/etc holds more than %d MiB of certificates", mostHeldBack>>20)
		}
		s.held[name], s.bundles = true, append(s.bundles, file{header, edited})
		return nil
	}
	header.Size = int64(len(edited))
	return s.write(header, bytes.NewReader(edited))
}

func (s *scrubber) drops(name string, header *tar.Header) bool {
	if ours := addedCertificate().FindStringSubmatch(name); ours != nil {
		s.added[ours[1]] = true
		return true
	}
	return slices.ContainsFunc(s.Drop, func(folder string) bool { return within(name, folder) }) ||
		header.Typeflag == tar.TypeSymlink && (within(header.Linkname, guestFolder) || addedCertificate().MatchString("/"+header.Linkname)) ||
		header.Typeflag == tar.TypeLink && s.gone[absolute(header.Linkname)]
}

// isMountPoint spares the top folders, and any that the engine would not have made so.
func (s *scrubber) isMountPoint(name string, header *tar.Header) bool {
	return header.Typeflag == tar.TypeDir && header.Uid == 0 && header.Mode&0o7777 == 0o755 && path.Dir(name) != "/" &&
		slices.ContainsFunc(s.Mounts, func(mount string) bool { return within(mount, name) })
}

// An agent that is root shares its number with the system's files. The next
// sandbox renumbers its home instead.
func (s *scrubber) renumbered() bool {
	return s.UID != 0 && (s.UID != imageAgentID || s.GID != imageAgentID)
}

func (s *scrubber) renumber(header *tar.Header) {
	if s.renumbered() && header.Uid == s.UID {
		header.Uid = imageAgentID
		if header.Gid == s.GID {
			header.Gid = imageAgentID
		}
	}
}

var (
	agentUser    = lazily(`(?m)^(agent:[^:\n]*):\d+:\d+:`)
	agentGroup   = lazily(`(?m)^(agent:[^:\n]*):\d+:`)
	ourSection   = lazily(`(?s)\n*<!-- sbx:[a-z-]+ start -->.*?<!-- sbx:[a-z-]+ end -->`)
	gitIdentity  = lazily(`(?m)^.* # set by sbx\n`)
	instructions = lazily(`/[A-Z]+\.md$`)
)

func (s *scrubber) mayEdit(name string) bool {
	return name == "/etc/passwd" || name == "/etc/group" || name == "/etc/gitconfig" || isPEM(name) || instructions().MatchString(name) || s.Sentinels[path.Base(name)] != nil
}

// edit returns nothing for a file that is to be left out.
func (s *scrubber) edit(name string, content []byte) []byte {
	switch {
	case slices.ContainsFunc(s.Sentinels[path.Base(name)], func(sentinel string) bool { return sentinel != "" && bytes.Contains(content, []byte(sentinel)) }):
		return nil
	case name == "/etc/passwd" && s.renumbered():
		return agentUser().ReplaceAll(content, fmt.Appendf(nil, "${1}:%[1]d:%[1]d:", imageAgentID))
	case name == "/etc/group" && s.renumbered():
		return agentGroup().ReplaceAll(content, fmt.Appendf(nil, "${1}:%d:", imageAgentID))
	case name == "/etc/gitconfig":
		return gitIdentity().ReplaceAll(content, nil)
	case isPEM(name):
		return withoutCertificates(content, certificateNames(s.ProxyCA))
	case instructions().MatchString(name) && bytes.Contains(content, []byte("<!-- sbx:")):
		if content = ourSection().ReplaceAll(content, nil); len(bytes.TrimSpace(content)) == 0 {
			return nil
		}
	}
	return content
}

func (s *scrubber) write(header *tar.Header, content io.Reader) error {
	var waiting []*tar.Header
	for _, folder := range s.mountPoints {
		if !within(absolute(header.Name), absolute(folder.Name)) {
			waiting = append(waiting, folder)
		} else if err := s.out.WriteHeader(folder); err != nil {
			return err
		}
	}
	s.mountPoints = waiting
	if err := s.out.WriteHeader(header); err != nil {
		return err
	}
	_, err := io.Copy(s.out, content)
	return err
}

func (s *scrubber) finish() error {
	for _, bundle := range s.bundles {
		content := withoutCertificates(bundle.content, s.added)
		bundle.Size = int64(len(content))
		if err := s.write(bundle.Header, bytes.NewReader(content)); err != nil {
			return err
		}
	}
	return s.out.Close()
}
