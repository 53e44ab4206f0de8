// Package browser opens a page in the user's browser.
package browser

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
)

// Open starts the program that BROWSER names, else the desktop's own, and does
// not wait for it. The URL is one argument, and never meets a shell.
func Open(url string) error {
	if !strings.HasPrefix(url, "https://") && !strings.HasPrefix(url, "http://") {
		return errors.New("it is not the URL of a web page")
	}
	programs := []string{"xdg-open", "wslview"}
	if runtime.GOOS == "darwin" {
		programs = []string{"open"}
	}
	if chosen := os.Getenv("BROWSER"); chosen != "" {
		programs = strings.Split(chosen, ":")
	}
	for _, program := range programs {
		words := []string{program} // a path may hold spaces
		if _, err := exec.LookPath(program); err != nil {
			words = strings.Fields(strings.ReplaceAll(program, "%s", ""))
		}
		if len(words) == 0 {
			continue
		}
		command := exec.Command(words[0], append(words[1:], url)...)
		command.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // it must not share or outlast our terminal's signals
		if command.Start() == nil {
			go command.Wait() //nolint:errcheck // only reaps it
			return nil
		}
	}
	return fmt.Errorf("none of %s could be started", strings.Join(programs, ", "))
}
