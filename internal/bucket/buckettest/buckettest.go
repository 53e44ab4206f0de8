// Package buckettest gives tests object storage on loopback: a real SeaweedFS,
// or a stand-in that misbehaves. Nothing here lets an SDK reach a real cloud.
package buckettest

import (
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/sbx/sbx/internal/bucket"
	"github.com/sbx/sbx/internal/guestbin"
	"github.com/sbx/sbx/internal/plaintext"
)

// The credential that every server here accepts.
const (
	AccessKey = "sbx-test-access"
	SecretKey = "sbx-test-secret-key"
)

// environment overrides all that could lead Amazon's SDK elsewhere.
func environment(endpoint string) []string {
	return []string{
		"AWS_ENDPOINT_URL=" + endpoint, "AWS_ENDPOINT_URL_S3=" + endpoint, "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=false",
		"AWS_ACCESS_KEY_ID=" + AccessKey, "AWS_SECRET_ACCESS_KEY=" + SecretKey, "AWS_SESSION_TOKEN=",
		"AWS_EC2_METADATA_DISABLED=true", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI=", "AWS_CONTAINER_CREDENTIALS_FULL_URI=", "AWS_WEB_IDENTITY_TOKEN_FILE=",
		"AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull, "AWS_PROFILE=", "AWS_DEFAULT_PROFILE=", "AWS_REGION=", "AWS_DEFAULT_REGION=",
	}
}

func setenv(t *testing.T, endpoint string) {
	t.Setenv("SBX_HOME", t.TempDir())
	for _, variable := range environment(endpoint) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

// StandIn points this process's environment at a handler, and returns an s3:// URL there.
func StandIn(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	setenv(t, server.URL)
	return "s3://stand-in"
}

// Listing writes S3's answer for a bucket of empty objects.
func Listing(w io.Writer, keys ...string) {
	fmt.Fprint(w, "<ListBucketResult>")
	for _, key := range keys {
		fmt.Fprintf(w, "<Contents><Key>%s</Key><LastModified>2026-01-01T00:00:00Z</LastModified></Contents>", html.EscapeString(key))
	}
	fmt.Fprint(w, "</ListBucketResult>")
}

// Open opens a location until the test ends.
func Open(t *testing.T, text string) *bucket.Bucket {
	t.Helper()
	location, err := bucket.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	var options bucket.Options
	if location.Folder() == "" {
		options.Helper = Helper(t)
	}
	b, err := bucket.Open(t.Context(), location, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { b.Close() })
	return b
}

// Helper returns sbx-storage, for [bucket.Options]. It is built once.
func Helper(t *testing.T) string {
	t.Helper()
	program, err := buildHelper()
	if err != nil {
		t.Fatal(err)
	}
	return program
}

// A test may move HOME, and with it Go's caches.
var buildEnvironment = append(os.Environ(), "CGO_ENABLED=0")

// buildHelper has the flags of `make build`, to reuse what that compiled.
var buildHelper = sync.OnceValues(func() (string, error) {
	folder, err := os.MkdirTemp("", "sbx-helper-")
	if err == nil {
		err = untilExit(folder, []string{"sleep", "86400"}, folder)
	}
	if err != nil {
		return "", err
	}
	program := filepath.Join(folder, "sbx-storage")
	build := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-tags="+guestbin.StorageTag, "-ldflags=-s -w", "-o", program, "github.com/sbx/sbx/cmd/sbx-storage")
	build.Env = buildEnvironment
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%v: %w\n%s", build, err, output)
	}
	return program, nil
})

// lifelines keeps the pipes of untilExit from the garbage collector.
var lifelines sync.Map

// untilExit runs a program in a folder. However this process ends, its end of a
// pipe closes, and a shell then stops the program and removes the leftovers.
func untilExit(folder string, program []string, leftovers ...string) error {
	shell := exec.Command("sh", "-c", fmt.Sprintf("trap '' INT HUP TERM; %s >log 2>&1 & read -r _; kill -9 $!; wait; rm -rf %s",
		plaintext.ShellWords(program...), plaintext.ShellWords(leftovers...)))
	shell.Dir = folder
	lifeline, err := shell.StdinPipe()
	if err != nil {
		return err
	}
	lifelines.Store(folder, lifeline)
	return shell.Start()
}
