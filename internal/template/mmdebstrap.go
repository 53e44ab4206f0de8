package template

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/sbx/sbx/internal/hint"
)

// systemPath finds Debian's tools, whatever PATH the daemon was started with.
const systemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

var errNoMmdebstrap = errors.New("the local template needs a Debian base: none can be pulled, and mmdebstrap is not installed to make one")

// bootstrapper writes a Debian system to archive, as a tar file.
type bootstrapper func(ctx context.Context, host HostConfig, suite string, archive *os.File, printed func(line string)) error

// bootstrapOptions decide what is in the base.
func bootstrapOptions() []string {
	return []string{
		"--variant=minbase",
		"--include=" + strings.ReplaceAll(packages, " ", ","),
		"--dpkgopt=force-unsafe-io",
		"--dpkgopt=path-exclude=/usr/share/doc/*",
		"--dpkgopt=path-include=/usr/share/doc/*/copyright",
		"--dpkgopt=path-exclude=/usr/share/info/*",
		"--dpkgopt=path-exclude=/usr/share/locale/*",
		"--dpkgopt=path-exclude=/usr/share/man/*",
		// Some packages link into a manual's folder, and fail without it.
		"--dpkgopt=path-include=/usr/share/man/man[1-9]",
		// These two are copies of the host's.
		`--customize-hook=rm -f "$1/etc/hostname" "$1/etc/resolv.conf"`,
	}
}

func mmdebstrap(ctx context.Context, host HostConfig, suite string, archive *os.File, printed func(string)) error {
	program := systemProgram("mmdebstrap")
	if program == "" {
		return hint.With(errNoMmdebstrap, "run `sudo apt-get install mmdebstrap uidmap debian-archive-keyring`, or load %s with `sbx template load`", debianImage)
	}
	settings := readAptSettings(ctx)
	command := exec.CommandContext(ctx, program, bootstrapArguments(host, settings, suite)...)
	command.Dir = "/"
	// mmdebstrap works as a subordinate user, who cannot enter SBX_HOME. Proxies
	// go by variable, so they reach neither the image nor an argument.
	command.Env = []string{
		"PATH=" + systemPath, "TMPDIR=/var/tmp", "LC_ALL=C.UTF-8", "no_proxy=" + host.NoProxy,
		"http_proxy=" + cmp.Or(settings.httpProxy, host.HTTPProxy),
		"https_proxy=" + cmp.Or(settings.httpsProxy, settings.httpProxy, host.HTTPSProxy),
	}
	command.Stdout = archive
	lastLines, err := runReporting(command, printed)
	if ctx.Err() != nil {
		return ctx.Err()
	} else if err != nil {
		return hint.With(fmt.Errorf("make a Debian %s base with mmdebstrap: %w\n%s", suite, err, strings.Join(lastLines, "\n")),
			"check that `sudo apt-get update` works, that uidmap and debian-archive-keyring are installed, that /etc/subuid has a line for you, and that /var/tmp has 1 GB free; or load %s with `sbx template load`", debianImage)
	}
	return nil
}

func bootstrapArguments(host HostConfig, settings aptSettings, suite string) []string {
	// With nothing mounted in it, the scratch folder is safe to delete even
	// after a crash.
	arguments := append(bootstrapOptions(), "--format=tar", "--verbose", "--skip=chroot/mount", `--aptopt=Acquire::Retries "3"`)
	for _, option := range settings.mirrorOptions {
		arguments = append(arguments, "--aptopt="+option)
	}
	// mmdebstrap has a default mirror of its own.
	arguments = append(arguments, "--", suite, "-")
	if host.AptMirror != "" {
		arguments = append(arguments, fmt.Sprintf("deb %s %s main", host.AptMirror, suite))
		if host.AptSecurityMirror != "" {
			arguments = append(arguments, fmt.Sprintf("deb %s %s-security main", host.AptSecurityMirror, suite))
		}
	}
	return arguments
}

// runReporting passes on each line of the command's standard error, and returns
// the last ones. Cancelling acts like Ctrl-C, so the command can clean up.
func runReporting(command *exec.Cmd, printed func(string)) (lastLines []string, err error) {
	reader, writer := io.Pipe()
	command.Stderr = writer
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGTERM) }
	command.WaitDelay = time.Minute
	ended := make(chan error, 1)
	go func() {
		ended <- command.Run()
		writer.Close()
	}()
	for lines := bufio.NewScanner(reader); lines.Scan(); {
		if line := strings.TrimSpace(lines.Text()); line != "" {
			printed(line)
			lastLines = append(lastLines[max(0, len(lastLines)-14):], line)
		}
	}
	_, _ = io.Copy(io.Discard, reader) // what follows an overlong line
	return lastLines, <-ended
}

func systemProgram(name string) string {
	for _, folder := range filepath.SplitList(systemPath) {
		if path, err := exec.LookPath(filepath.Join(folder, name)); err == nil {
			return path
		}
	}
	return ""
}

// aptSettings is what a build takes from the host's apt.conf. It is read where
// it is used and is no part of [HostConfig], since a proxy may have a password.
type aptSettings struct {
	httpProxy, httpsProxy string
	// mirrorOptions are the lines that a frozen mirror needs.
	mirrorOptions []string
}

// readAptSettings returns nothing on a host without apt.
func readAptSettings(ctx context.Context) aptSettings {
	command := exec.CommandContext(ctx, systemProgram("apt-config"), "dump", "--format", "%f=%v%n", "Acquire")
	command.Env = []string{"PATH=" + systemPath}
	dump, _ := command.Output()
	return parseAptSettings(string(dump))
}

func parseAptSettings(dump string) (settings aptSettings) {
	for line := range strings.Lines(dump) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		switch strings.ToLower(name) {
		case "acquire::http::proxy":
			settings.httpProxy = value
		case "acquire::https::proxy":
			settings.httpsProxy = value
		case "acquire::check-valid-until", "acquire::check-date":
			if value == "false" || value == "no" || value == "0" {
				settings.mirrorOptions = append(settings.mirrorOptions, name+` "false";`)
			}
		}
	}
	return settings
}
