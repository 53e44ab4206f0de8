//nolint:bodyclose // the linter cannot follow a response through must and read
package proxy

import (
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"runtime"
	"strings"
	"testing"
)

func TestRequestAndResponseArriveAsSent(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w *world, client *http.Client) {
		w.serveWeb(func(rw http.ResponseWriter, r *http.Request) {
			body := must(io.ReadAll(r.Body))
			r.Header.Del("Authorization")
			r.Header.Del("Expect")
			rw.Header()["Date"], rw.Header()["Content-Type"] = nil, nil
			rw.Header().Set("Trailer", "Announced")
			fmt.Fprintf(rw, "%s %s %s %v %s %v", r.Proto, r.Host, r.RequestURI, r.Header, body, r.Trailer)
			rw.(http.Flusher).Flush()
			rw.Header().Set("Announced", "1")
			rw.Header().Set(http.TrailerPrefix+"Surprise", "2")
		})
		r := request(http.MethodPost, "https://api.test//a/../%2Fb?x=1;y=%zz", io.MultiReader(strings.NewReader("body")),
			"User-Agent", "", "X-Forwarded-For", "kept", "Proxy-Authorization", "dropped", "Expect", "100-continue")
		r.Trailer = http.Header{"Sum": {"3"}}
		got := read(must(client.Do(r)))
		got.expect(t, http.StatusOK, got.Proto+" api.test //a/../%2Fb?x=1;y=%zz map[X-Forwarded-For:[kept]] body map[Sum:[3]]")
		if len(got.Header) > 0 || fmt.Sprint(got.Trailer) != "map[Announced:[1] Surprise:[2]]" {
			t.Errorf("got header %v and trailer %v", got.Header, got.Trailer)
		}
		if wantHTTP2 := client.Transport.(*http.Transport).ForceAttemptHTTP2; wantHTTP2 != (got.ProtoMajor == 2) {
			t.Errorf("spoke %s", got.Proto)
		}
	})
}

// exchangeMessages needs each message echoed before it sends the next.
func exchangeMessages(t *testing.T, w *world, client *http.Client, contentType, message string) answer {
	w.serveWeb(func(rw http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(rw)
		_ = control.EnableFullDuplex()
		rw.Header().Set("Content-Type", contentType)
		rw.Header().Set("Arrived", r.Proto+" "+r.Header.Get("Te"))
		_ = control.Flush()
		_, _ = io.Copy(&responseBody{w: rw, control: control}, r.Body)
		rw.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
	})
	upload, send := io.Pipe()
	res := must(client.Do(request(http.MethodPost, "https://api.test/", upload, "Te", "trailers")))
	for range 3 {
		fmt.Fprint(send, message)
		expectText(t, res.Body, message)
	}
	w.awaitRecord(func(r Record) bool { return r.Open && r.Method == http.MethodPost })
	_ = send.Close()
	return read(res)
}

func TestServerSentEventsAreFlushedAtOnce(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w *world, client *http.Client) {
		exchangeMessages(t, w, client, "text/event-stream", "data: 1\n\n").expect(t, http.StatusOK)
	})
}

func TestGRPCWithASecretKeepsHTTP2TrailersAndTwoWayStreams(t *testing.T) {
	w := newWorld(t)
	// The message ends as the secret begins, and must still arrive whole.
	got := exchangeMessages(t, w, w.client(true), "application/grpc", "\x00\x00\x00\x00\x02sk")
	if got.ProtoMajor != 2 || got.Header.Get("Arrived") != "HTTP/2.0 trailers" || got.Trailer.Get("Grpc-Status") != "0" {
		t.Errorf("got %s with %v and the trailer %v", got.Proto, got.Header, got.Trailer)
	}
}

func TestBrokenTransferAbortsVisiblyAndIsLogged(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w *world, client *http.Client) {
		received := make(chan struct{})
		w.serveWeb(func(rw http.ResponseWriter, _ *http.Request) {
			rw.(http.Flusher).Flush()
			<-received
			panic(http.ErrAbortHandler)
		})
		res := must(client.Get("https://api.test/"))
		defer res.Body.Close()
		close(received)
		if _, err := io.ReadAll(res.Body); err == nil {
			t.Error("the body ended cleanly")
		}
		w.awaitRecord(func(r Record) bool { return r.Method != "" && r.Error != "" })
	})
}

func serveZeros(w *world, size int) {
	block := make([]byte, 1<<20)
	w.serveWeb(func(rw http.ResponseWriter, _ *http.Request) {
		rw.Header().Set("Content-Length", fmt.Sprint(size))
		for left := size; left > 0; left -= len(block) {
			_, _ = rw.Write(block[:min(left, len(block))])
		}
	})
}

func download(client *http.Client, address string) int64 {
	res := must(client.Get(address))
	defer res.Body.Close()
	return must(io.Copy(io.Discard, res.Body))
}

func TestLargeDownloadTakesConstantMemory(t *testing.T) {
	const size = 32 << 20
	w := newWorld(t)
	serveZeros(w, size)
	liveHeap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := liveHeap()
	res := must(w.client(false).Get("https://api.test/"))
	defer res.Body.Close()
	half := must(io.CopyN(io.Discard, res.Body, size/2))
	grown := liveHeap() - before
	if got := half + must(io.Copy(io.Discard, res.Body)); got != size || grown > size/4 {
		t.Errorf("got %d bytes, and the heap grew by %d halfway", got, grown)
	}
}

func TestLargeMultipartUploadStreamsThrough(t *testing.T) {
	const size = 20 << 20
	eachProtocol(t, func(t *testing.T, w *world, client *http.Client) {
		begun := make(chan struct{})
		w.serveWeb(func(rw http.ResponseWriter, r *http.Request) {
			part := must(must(r.MultipartReader()).NextPart())
			close(begun)
			fmt.Fprint(rw, must(io.Copy(io.Discard, part)))
			_, _ = io.Copy(io.Discard, r.Body)
		})
		upload, send := io.Pipe()
		form := multipart.NewWriter(send)
		go func() {
			part, block := must(form.CreateFormFile("file", "big")), make([]byte, 1<<20)
			for range size / len(block) {
				_, _ = part.Write(block)
				<-begun // a proxy that buffered would never get the rest
			}
			_ = send.CloseWithError(form.Close())
		}()
		read(must(client.Post("https://api.test/", form.FormDataContentType(), upload))).expect(t, http.StatusOK, fmt.Sprint(size))
		w.awaitRecord(func(r Record) bool { return r.BytesSent > size })
	})
}

func BenchmarkDownload(b *testing.B) {
	for name, address := range map[string]string{"intercepted": "https://api.test/", "tunnelled": "https://a.test/"} {
		for _, size := range []int{1 << 10, 64 << 20} {
			b.Run(fmt.Sprint(name, "/", size), func(b *testing.B) {
				w := newWorld(b)
				serveZeros(w, size)
				client := w.client(false)
				b.SetBytes(int64(size))
				for b.Loop() {
					download(client, address)
				}
			})
		}
	}
}
