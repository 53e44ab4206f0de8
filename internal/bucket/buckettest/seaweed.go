package buckettest

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	signer "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/sbx/sbx/internal/enginetest"
)

// Server is a SeaweedFS that checks credentials.
type Server struct {
	// Endpoint is its http:// URL.
	Endpoint string
}

var sharedServer = sync.OnceValues(Start)

// S3 returns the server that all tests of this process share.
func S3(t *testing.T) *Server {
	t.Helper()
	if _, err := exec.LookPath("weed"); err != nil {
		enginetest.Missing(t, "this test needs SeaweedFS, which scripts/with-test-setup.sh installs: %v", err)
	}
	server, err := sharedServer()
	if err != nil {
		t.Fatal(err)
	}
	return server
}

// Start runs a server until this process ends. It takes about 17 seconds, since
// SeaweedFS accepts no data while it waits for other servers to join.
func Start() (*Server, error) {
	folder, err := os.MkdirTemp("", "sbx-weed-")
	if err != nil {
		return nil, err
	}
	identities := fmt.Sprintf(`{"identities":[{"name":"test","actions":["Admin","Read","Write","List"],"credentials":[{"accessKey":%q,"secretKey":%q}]}]}`, AccessKey, SecretKey)
	if err := os.WriteFile(filepath.Join(folder, "s3.json"), []byte(identities), 0o600); err != nil {
		return nil, err
	}
	command := []string{
		"env", "WEED_MASTER_VOLUME_GROWTH_COPY_1=1", "weed", "-logtostderr", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none",
		"-volume.max=1000", "-volume.minFreeSpace=0", "-master.volumeSizeLimitMB=1024", "-filer.localSocket=filer.sock",
		"-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock",
	}
	// All are held at once, so that they differ.
	var held []net.Listener
	leftovers := []string{folder}
	for _, flag := range []string{"s3.port", "s3.port.grpc", "master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc"} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		port := listener.Addr().(*net.TCPAddr).Port
		held, command = append(held, listener), append(command, fmt.Sprintf("-%s=%d", flag, port))
		if part, found := strings.CutSuffix(flag, ".port.grpc"); found {
			leftovers = append(leftovers, fmt.Sprintf("/tmp/seaweedfs-%s-grpc-%d.sock", part, port))
		}
	}
	for _, listener := range held {
		listener.Close()
	}
	if err := untilExit(folder, command, leftovers...); err != nil {
		return nil, err
	}
	s := &Server{"http://" + held[0].Addr().String()}
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		_, _ = s.send(http.MethodPut, "s3://ready", "", nil)
		if _, err = s.send(http.MethodPut, "s3://ready", "probe", make([]byte, 4096)); err == nil {
			return s, nil
		}
	}
	log, _ := os.ReadFile(filepath.Join(folder, "log"))
	return nil, fmt.Errorf("SeaweedFS did not start: %w\n%s", err, log[max(0, len(log)-4000):])
}

// Env returns the variables that lead a process to the server.
func (s *Server) Env() []string { return environment(s.Endpoint) }

// Setenv sets [Server.Env] and a fresh SBX_HOME in this process, for one test.
func (s *Server) Setenv(t *testing.T) { setenv(t, s.Endpoint) }

// NewBucket returns the URL of an empty bucket. It has no query, so a prefix can be appended.
func (s *Server) NewBucket(t *testing.T) string {
	t.Helper()
	location := "s3://test-" + strings.ToLower(rand.Text())
	s.must(t, http.MethodPut, location, "", nil)
	return location
}

// Put writes an object below a location, without sbx.
func (s *Server) Put(t *testing.T, location, key, content string) {
	t.Helper()
	s.must(t, http.MethodPut, location, key, []byte(content))
}

// Get reads an object below a location, without sbx.
func (s *Server) Get(t *testing.T, location, key string) string {
	t.Helper()
	return s.must(t, http.MethodGet, location, key, nil)
}

// Delete removes an object, or with no key an empty bucket, without sbx.
func (s *Server) Delete(t *testing.T, location, key string) {
	t.Helper()
	s.must(t, http.MethodDelete, location, key, nil)
}

func (s *Server) must(t *testing.T, method, location, key string, content []byte) string {
	t.Helper()
	answer, err := s.send(method, location, key, content)
	if err != nil {
		t.Fatal(err)
	}
	return string(answer)
}

func (s *Server) send(method, location, key string, content []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	target := s.Endpoint + strings.TrimPrefix(location, "s3:/")
	if key != "" {
		target += "/" + strings.NewReplacer("+", "%20", "%2F", "/").Replace(url.QueryEscape(key))
	}
	request, err := http.NewRequestWithContext(ctx, method, target, bytes.NewReader(content))
	if err != nil {
		return nil, err
	}
	const unsigned = "UNSIGNED-PAYLOAD"
	request.Header.Set("X-Amz-Content-Sha256", unsigned)
	err = signer.NewSigner().SignHTTP(ctx, aws.Credentials{AccessKeyID: AccessKey, SecretAccessKey: SecretKey}, request, unsigned, "s3", "us-east-1", time.Now(),
		func(o *signer.SignerOptions) { o.DisableURIPathEscaping = true })
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s: %s", method, target, response.Status, answer)
	}
	return answer, err
}
