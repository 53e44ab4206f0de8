package home

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"github.com/sbx/sbx/internal/atomicfile"
	"github.com/sbx/sbx/internal/version"
)

// layoutVersion covers what the folder holds where, and each file in it that
// has no version of its own.
const layoutVersion = 1

// checkLayout refuses the folder of a newer release, and marks any other. A
// mark that is missing or unreadable means the first layout.
func (h Home) checkLayout() error {
	path := h.path("layout-version")
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		_ = atomicfile.Write(path, fmt.Appendln(nil, layoutVersion), 0o600) // a full disk must not keep `sbx rm` out
	}
	layout, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return version.CheckFormat(path, layout, layoutVersion)
}
