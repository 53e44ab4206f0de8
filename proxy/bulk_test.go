//nolint:bodyclose // read closes it
package proxy

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"testing"
)

func TestBulkDownloadsArriveWholeAndScrubbed(t *testing.T) {
	dice := rand.New(rand.NewPCG(1, 2))
	content := make([]byte, 3*bulkThreshold+12345)
	for i := range content {
		content[i] = byte(dice.Uint32())
	}
	for at := bulkBufferSize - 5; at < len(content); at += bulkBufferSize / 4 {
		copy(content[at:], secret)
	}
	want := strings.ReplaceAll(string(content), secret, "REDACTED"+strings.Repeat("x", len(secret)-len("REDACTED")))
	w := newWorld(t)
	w.serveWeb(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(len(content)))
		piece, _ := strconv.Atoi(r.URL.Path[1:])
		_, _ = io.CopyBuffer(struct{ io.Writer }{w}, struct{ io.Reader }{bytes.NewReader(content)}, make([]byte, piece))
	})
	client := w.client(false)
	// More than may be in bulk at once, on one pair of connections.
	for i := range maxBulkDownloads + 2 {
		if got := get(client, "https://api.test/"+strconv.Itoa(5000<<i)); got.text != want {
			t.Fatalf("download %d differs", i)
		}
	}
	if dials := strings.Count(w.contacted(), ":443"); dials != 1 {
		t.Errorf("the host was dialled %d times", dials)
	}
}

func TestBulkDownloadNeverWaitsToFillABuffer(t *testing.T) {
	w, proceed := newWorld(t), make(chan struct{})
	pieces := []string{"a", strings.Repeat("b", 100_000), "c"}
	w.serveWeb(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(2*bulkThreshold))
		for _, piece := range pieces {
			_, _ = io.WriteString(w, piece+"\n")
			_ = http.NewResponseController(w).Flush()
			select {
			case <-proceed:
			case <-t.Context().Done():
			}
		}
	})
	res := must(w.client(false).Get("https://api.test/"))
	defer res.Body.Close()
	for _, piece := range pieces {
		expectText(t, res.Body, piece+"\n")
		proceed <- struct{}{}
	}
	if _, err := io.ReadAll(res.Body); err == nil {
		t.Error("a download that broke off looks complete")
	}
}

func TestARangeThatOverstatesItsBodyLeavesTheHostsConnectionSound(t *testing.T) {
	w := newWorld(t)
	w.serveWeb(func(w http.ResponseWriter, r *http.Request) {
		size, _ := strconv.Atoi(r.URL.Path[1:])
		w.Header().Set("Content-Length", strconv.Itoa(size))
		if r.Header.Get("Range") != "" {
			w.Header().Set("Content-Range", "bytes 0-9999999/10000000")
			w.WriteHeader(http.StatusPartialContent)
		}
		_, _ = w.Write(bytes.Repeat([]byte("x"), size))
	})
	client := w.client(false)
	for _, size := range []int{10, 2 * bulkThreshold} {
		request := must(http.NewRequestWithContext(t.Context(), http.MethodGet, "https://api.test/"+strconv.Itoa(size), nil))
		request.Header.Set("Range", "bytes=0-")
		res := must(client.Do(request))
		if _, err := io.ReadAll(res.Body); err == nil {
			t.Errorf("%d bytes pass for the whole range", size)
		}
		get(client, "https://api.test/3").expect(t, http.StatusOK, "xxx")
	}
}
