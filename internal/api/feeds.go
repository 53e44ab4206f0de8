package api

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/sbx/sbx/internal/event"
)

// FeedLine is one line of an answer that is a list of any length. One field is
// set. The last line has Error or End.
type FeedLine[T any] struct {
	Item  *T     `json:"item,omitempty"`
	Error *Error `json:"error,omitempty"`
	End   bool   `json:"end,omitempty"`
}

func readFeed[T any](ctx context.Context, c *Client, path string, query url.Values, receive func(T) error) error {
	response, err := c.send(ctx, http.MethodGet, path+"?"+query.Encode(), nil, http.Header{})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	for lines := json.NewDecoder(response.Body); ; {
		var line FeedLine[T]
		switch err := lines.Decode(&line); {
		case err != nil:
			return c.disconnected(ctx, err)
		case line.Error != nil:
			return line.Error
		case line.End:
			return nil
		case line.Item != nil:
			if err := receive(*line.Item); err != nil {
				return err
			}
		}
	}
}

// EventQuery selects events.
type EventQuery struct {
	// Sandbox is a name or an ID, of a sandbox that need not exist. Empty means any.
	Sandbox string
	Since   time.Time
	// After is the ID of the last event that the caller has.
	After  int64
	Follow bool
}

// Events gives receive the events, oldest first.
func (c *Client) Events(ctx context.Context, q EventQuery, receive func(event.Event) error) error {
	return readFeed(ctx, c, "/v1/events", url.Values{
		"sandbox": {q.Sandbox}, "since": {q.Since.UTC().Format(time.RFC3339Nano)},
		"after": {strconv.FormatInt(q.After, 10)}, "follow": {strconv.FormatBool(q.Follow)},
	}, receive)
}

// OutputLine is a line that a kit's install or startup command wrote. Text is untrusted.
type OutputLine struct {
	Time time.Time `json:"time"`
	Kit  string    `json:"kit"`
	// Step is the command's place in the kit, such as setup.install[0].
	Step string `json:"step"`
	Text string `json:"text"`
}

// Output gives receive a sandbox's last tail lines, or with -1 all. With follow
// it goes on until the sandbox is removed.
func (c *Client) Output(ctx context.Context, name string, tail int, follow bool, receive func(OutputLine) error) error {
	return readFeed(ctx, c, sandboxPath(name)+"/output", url.Values{"tail": {strconv.Itoa(tail)}, "follow": {strconv.FormatBool(follow)}}, receive)
}
