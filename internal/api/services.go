package api

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// Service is a container that runs beside a sandbox, on its loopback interface.
type Service struct {
	Name  string `json:"name"`
	Image string `json:"image"`
	// Env holds NAME=value entries, which are stored as they are. Answers have only the names.
	Env []string `json:"env,omitempty"`
	// EnvDigest, in answers, tells whether two services have the same variables.
	EnvDigest string `json:"env_digest,omitempty"`
}

// WithoutValues returns the service as answers have it.
func (s Service) WithoutValues() Service {
	s.EnvDigest = fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", slices.Sorted(slices.Values(s.Env)))))[:8]
	names := make([]string, len(s.Env))
	for i, entry := range s.Env {
		names[i], _, _ = strings.Cut(entry, "=")
	}
	s.Env = names
	return s
}

// ServiceLog copies the last tail lines of a service's output, or all if tail is
// negative. Each is untrusted, behind its time and a space. With follow, it
// goes on until the service ends.
func (c *Client) ServiceLog(ctx context.Context, name, service string, tail int, follow bool, output io.Writer) error {
	response, err := c.send(ctx, http.MethodGet, sandboxPath(name)+"/services/"+url.PathEscape(service)+"/log?tail="+strconv.Itoa(tail)+"&follow="+strconv.FormatBool(follow), nil, http.Header{})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.Copy(output, response.Body)
	return err
}
