package daemon

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/logfile"
)

const (
	// outputName ends in the version of its format: an [api.OutputLine] a line.
	outputName     = "output.v1"
	rotatedSuffix  = ".old"
	outputRotateAt = 2 << 20
)

func (d *daemon) outputPath(id string) string {
	return filepath.Join(d.home.SandboxFolder(id), outputName)
}

// outputLog returns what keeps the output of a sandbox's install and startup
// commands. It makes the folder once, so a late line cannot bring it back.
func (d *daemon) outputLog(e *entry) func(kit, step string, lines []string) {
	var mu sync.Mutex
	path := d.outputPath(e.id)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		d.log.Warn("cannot keep a sandbox's output", "sandbox", e.name, "error", err)
	}
	return func(kit, step string, lines []string) {
		var encoded []byte
		now := time.Now().UTC().Truncate(time.Millisecond)
		for _, text := range lines {
			line, _ := json.Marshal(api.OutputLine{Time: now, Kit: kit, Step: step, Text: text}) // only strings
			encoded = append(append(encoded, line...), '\n')
		}
		mu.Lock()
		defer mu.Unlock()
		if err := appendRotating(path, encoded); err != nil {
			d.log.Debug("cannot keep a sandbox's output", "sandbox", e.name, "error", err)
		}
	}
}

func appendRotating(path string, data []byte) error {
	if info, err := os.Stat(path); err == nil && info.Size()+int64(len(data)) > outputRotateAt {
		if err := os.Rename(path, path+rotatedSuffix); err != nil {
			return err
		}
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}

// feedOutput does not wait for a creation, whose output is the point.
func (d *daemon) feedOutput(r *http.Request, send func(api.OutputLine) error) error {
	tail, err := strconv.Atoi(cmp.Or(r.URL.Query().Get("tail"), "-1"))
	if err != nil || tail < logfile.All {
		return refuse(api.CodeInvalid, "", "tail must be a number of lines, or -1 for all")
	}
	e, err := d.sandboxes.find(r.PathValue("name"))
	if err != nil {
		return err
	}
	reader := logfile.Reader{Path: d.outputPath(e.id), Rotated: []string{d.outputPath(e.id) + rotatedSuffix}, Tail: tail}
	if r.URL.Query().Get("follow") == "true" {
		reader.Follow = func() bool {
			_, gone := d.sandboxes.find(e.id)
			return gone == nil
		}
	}
	return reader.Lines(r.Context(), func(text string) error {
		var line api.OutputLine
		if json.Unmarshal([]byte(text), &line) != nil {
			return nil // a crash cut it short
		}
		return send(line)
	})
}
