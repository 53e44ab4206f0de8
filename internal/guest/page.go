//go:build linux

package guest

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sbx/sbx/internal/guest/protocol"
)

// OpenPage asks the host to show a page in the user's browser. It is what the
// guest does under the name of a browser, such as xdg-open.
func OpenPage(arguments []string) error {
	if len(arguments) != 1 {
		return errors.New("give one URL, to be opened in the browser of this sandbox's host")
	}
	if _, err := askHost(protocol.OpenPagePath, strings.NewReader(arguments[0]), int64(len(arguments[0])), time.Minute); err != nil {
		return fmt.Errorf("%w\nOpen it yourself: %s", err, arguments[0])
	}
	return nil
}
