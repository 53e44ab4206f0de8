package bucket_test

import (
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sbx/sbx/internal/bucket"
	"github.com/sbx/sbx/internal/bucket/buckettest"
	"github.com/sbx/sbx/internal/hint"
)

func open(t *testing.T, text string, patience time.Duration) (*bucket.Bucket, error) {
	t.Helper()
	location, err := bucket.Parse(text)
	check(t, err)
	t.Setenv("AWS_MAX_ATTEMPTS", "1")
	b, err := bucket.Open(t.Context(), location, bucket.Options{Helper: buckettest.Helper(t), Patience: patience})
	if err == nil {
		t.Cleanup(func() { b.Close() })
	}
	return b, err
}

func explains(t *testing.T, err error, cause, next string) {
	t.Helper()
	text := fmt.Sprint(err)
	if !strings.Contains(text, cause) || !strings.Contains(hint.Of(err), next) || errors.Is(err, fs.ErrNotExist) ||
		strings.Contains(text, "\n") || strings.Contains(text+hint.Of(err), buckettest.SecretKey) {
		t.Errorf("got %v (%s), want %s (%s)", err, hint.Of(err), cause, next)
	}
}

func refuses(t *testing.T, location, cause, next string) {
	t.Helper()
	_, err := open(t, location, 0)
	explains(t, err, cause, next)
}

func TestFailuresNameTheirCause(t *testing.T) {
	server := buckettest.S3(t)
	server.Setenv(t)
	location := server.NewBucket(t)
	b := buckettest.Open(t, location)
	server.Delete(t, location, "")
	_, err := b.Stat(t.Context(), "x")
	explains(t, err, "does not exist", "create it")
	refuses(t, location, "does not exist", "create it")
	refuses(t, "file://"+t.TempDir()+"/missing", "does not exist", "create")

	closed := httptest.NewServer(nil)
	closed.Close()
	refuses(t, "s3://any?endpoint="+closed.URL, "connection refused", "endpoint")

	location = server.NewBucket(t)
	refuses(t, location+"?anonymous=true", "not allowed", "AWS_ACCESS_KEY_ID")
	t.Setenv("AWS_SECRET_ACCESS_KEY", buckettest.SecretKey+"-wrong")
	refuses(t, location, "does not accept the credential", "AWS_ACCESS_KEY_ID")
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	refuses(t, location, "no usable credential", "AWS_ACCESS_KEY_ID")
}

func TestWrongRegion(t *testing.T) {
	refuses(t, buckettest.StandIn(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Amz-Bucket-Region", "eu-west-3")
		w.WriteHeader(http.StatusMovedPermanently)
		fmt.Fprintf(w, "<Error><Code>PermanentRedirect</Code><Message>%s</Message></Error>", buckettest.SecretKey)
	}), "another region", "region=eu-west-3")
}

func TestBrokenAndStalledTransfers(t *testing.T) {
	b, err := open(t, buckettest.StandIn(t, func(w http.ResponseWriter, r *http.Request) {
		key := filepath.Base(r.URL.Path)
		if r.URL.Query().Has("list-type") {
			buckettest.Listing(w)
			return
		} else if key != "silent" {
			w.Header().Set("Content-Length", "100")
			fmt.Fprint(w, "half")
			_ = http.NewResponseController(w).Flush()
		}
		if key != "cut" {
			<-r.Context().Done()
		}
	}), time.Second)
	check(t, err)
	for key, cause := range map[string]string{"cut": "broke off", "stalled": "silent for 1s", "silent": "silent for 1s"} {
		t.Run(key, func(t *testing.T) {
			content, _, err := b.Read(t.Context(), key)
			if err == nil {
				defer content.Close()
				_, err = io.ReadAll(content)
			}
			explains(t, err, cause, "try again")
		})
	}
}

func TestExtraCAsAreTrusted(t *testing.T) {
	buckettest.StandIn(t, http.NotFound)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { buckettest.Listing(w) }))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	t.Setenv("AWS_CA_BUNDLE", "")
	location := "s3://any?endpoint=" + server.URL
	refuses(t, location, "not trusted", "network.extraCAs")
	authority := filepath.Join(t.TempDir(), "ca.pem")
	check(t, os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	check(t, os.WriteFile(filepath.Join(os.Getenv("SBX_HOME"), "settings.json"), fmt.Appendf(nil, `{"version":1,"settings":{"network.extraCAs":[%q]}}`, authority), 0o600))
	buckettest.Open(t, location)
}

func TestFolderKeepsToItself(t *testing.T) {
	folder, outside := t.TempDir(), t.TempDir()
	check(t, os.WriteFile(filepath.Join(outside, "private"), nil, 0o600))
	check(t, os.Symlink(outside, filepath.Join(folder, "out")))
	check(t, os.Symlink(filepath.Join(outside, "private"), filepath.Join(folder, "link")))
	check(t, os.WriteFile(filepath.Join(folder, ".sbx-put-left"), nil, 0o600))
	b := buckettest.Open(t, "file://"+folder)
	_, _, throughFile := b.Read(t.Context(), "link")
	_, _, throughFolder := b.Read(t.Context(), "out/private")
	_, writing := b.Write(t.Context(), "out/new", strings.NewReader(""), always)
	deleting := b.Delete(t.Context(), "out/private", always)
	if entries, _ := os.ReadDir(folder); throughFile == nil || throughFolder == nil || writing == nil || deleting == nil || len(entries) != 3 || keys(t, b, "") != nil {
		t.Errorf("got %v, %v, %v and %v, and left %v", throughFile, throughFolder, writing, deleting, entries)
	}
}

func TestSbxLinksNoCloudSDK(t *testing.T) {
	imports, err := exec.Command("go", "list", "-deps", "../../cmd/sbx", "../bucketmount").Output()
	check(t, err)
	for _, sdk := range []string{"gocloud.dev", "github.com/aws/", "cloud.google.com/go/storage", "azure-sdk-for-go"} {
		if strings.Contains(string(imports), sdk) {
			t.Errorf("sbx imports %s, which slows the start of every command", sdk)
		}
	}
}
