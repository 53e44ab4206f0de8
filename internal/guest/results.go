//go:build linux

package guest

import (
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/sbx/sbx/internal/guest/protocol"
)

const resultPatience = time.Hour

// Publish is sbx-publish, which hands files to the user as artifacts.
func Publish(arguments []string) error {
	const usage = "usage: sbx-publish FILE...\nHands each file to the user under its base name, in place of an earlier one of that name."
	if len(arguments) == 0 || isHelp(arguments) {
		return explainUsage(usage, arguments)
	}
	for _, name := range arguments {
		if err := publish(name); err != nil {
			return err
		}
	}
	return nil
}

func publish(name string) error {
	file, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a plain file; pack a folder first, as in: tar czf result.tar.gz FOLDER", name)
	}
	return handOver(protocol.ArtifactsRoute, filepath.Base(name), file, info.Size())
}

// Checkpoint is sbx-checkpoint, which has the host take a snapshot of this sandbox.
func Checkpoint(arguments []string) error {
	const usage = "usage: sbx-checkpoint NAME\nSaves this sandbox's files as a snapshot that the user can restore, in place of an earlier one of that name."
	if len(arguments) != 1 || isHelp(arguments) {
		return explainUsage(usage, arguments)
	}
	return handOver(protocol.CheckpointsRoute, arguments[0], strings.NewReader(""), 0)
}

func handOver(route, name string, body io.Reader, size int64) error {
	answer, err := askHost(route+"?name="+url.QueryEscape(name), body, size, resultPatience)
	if err == nil {
		_, err = fmt.Println(answer)
	}
	return err
}

func isHelp(arguments []string) bool {
	return slices.Equal(arguments, []string{"--help"}) || slices.Equal(arguments, []string{"-h"})
}

func explainUsage(usage string, arguments []string) error {
	if !isHelp(arguments) {
		return errors.New(usage)
	}
	_, err := fmt.Println(usage)
	return err
}
