//nolint:bodyclose // the linter cannot follow a response through must and read
package proxy

import (
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"testing"
	"time"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
)

var hidden = "REDACTED" + strings.Repeat("x", len(secret)-8)

func TestEchoIsHiddenEverywhere(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w *world, client *http.Client) {
		w.serveWeb(func(rw http.ResponseWriter, _ *http.Request) {
			rw.Header().Set("Echo", secret)
			rw.WriteHeader(http.StatusEarlyHints)
			rw.Header().Set("Trailer", "Late")
			for _, c := range secret {
				fmt.Fprintf(rw, "%c", c)
				rw.(http.Flusher).Flush()
			}
			rw.Header().Set("Late", secret)
		})
		for _, address := range []string{"https://api.test/", "http://api.test/"} {
			var early string
			r := request(http.MethodGet, address, nil)
			got := read(must(client.Do(r.WithContext(httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{
				Got1xxResponse: func(_ int, header textproto.MIMEHeader) error { early = header.Get("Echo"); return nil },
			})))))
			for place, text := range map[string]string{"1xx": early, "header": got.Header.Get("Echo"), "body": got.text, "trailer": got.Trailer.Get("Late")} {
				if text != hidden {
					t.Errorf("%s: the %s is %q", address, place, text)
				}
			}
		}
	})
}

func TestCompressedStreamIsScrubbedAndNotHeldUp(t *testing.T) {
	type flusher interface {
		io.WriteCloser
		Flush() error
	}
	unzlib := func(r io.Reader) io.Reader { return must(zlib.NewReader(r)) }
	for _, c := range []struct {
		name   string
		encode func(io.Writer) flusher
		decode func(io.Reader) io.Reader
	}{
		{"gzip", func(w io.Writer) flusher { return gzip.NewWriter(w) }, func(r io.Reader) io.Reader { return must(gzip.NewReader(r)) }},
		{"deflate", func(w io.Writer) flusher { return zlib.NewWriter(w) }, unzlib},
		{"Deflate", func(w io.Writer) flusher { return must(flate.NewWriter(w, 5)) }, unzlib},
		{"br", func(w io.Writer) flusher { return brotli.NewWriter(w) }, func(r io.Reader) io.Reader { return brotli.NewReader(r) }},
		{"zstd", func(w io.Writer) flusher { return must(zstd.NewWriter(w)) }, func(r io.Reader) io.Reader { return must(zstd.NewReader(r, zstd.WithDecoderConcurrency(1))) }},
	} {
		t.Run(c.name, func(t *testing.T) {
			w, received := newWorld(t), make(chan struct{}, 1)
			event := "data: " + strings.Repeat("long ", 20_000) + "%s\n\n"
			w.serveWeb(func(rw http.ResponseWriter, r *http.Request) {
				rw.Header().Set("Content-Encoding", c.name)
				out := c.encode(rw)
				defer out.Close()
				for range 2 {
					fmt.Fprintf(out, event, secret)
					_ = out.Flush()
					rw.(http.Flusher).Flush()
					select {
					case <-received:
					case <-r.Context().Done():
					}
				}
			})
			res := must(w.client(true).Get("https://api.test/"))
			defer res.Body.Close()
			body := c.decode(res.Body)
			for range 2 {
				expectText(t, body, fmt.Sprintf(event, hidden))
				received <- struct{}{}
			}
			if rest, err := io.ReadAll(body); err != nil || len(rest) > 0 {
				t.Errorf("the stream ended with %q, %v", rest, err)
			}
		})
	}
}

func TestUnreadableResponseDoesNotPass(t *testing.T) {
	w := newWorld(t)
	w.serveWeb(func(rw http.ResponseWriter, r *http.Request) {
		rw.Header().Set("Content-Encoding", r.URL.Query().Get("coding"))
		fmt.Fprint(rw, "[", r.Header.Get("Accept-Encoding"), "]")
	})
	get(w.client(false), "https://api.test/", "Accept-Encoding", "dcb, gzip;q=0.5, *").expect(t, http.StatusOK, "[gzip;q=0.5]")
	get(w.client(false), "https://api.test/?coding=compress").expect(t, http.StatusBadGateway, "cannot be checked")

	w.serveTCP(8080, func(conn net.Conn) {
		_, _ = conn.Read(make([]byte, 4096))
		fmt.Fprintf(conn, "%s\r\n\r\n", secret)
	})
	get(w.client(false), "http://api.test:8080/").expect(t, http.StatusBadGateway, hidden)
}

func TestRangesCannotSliceASecret(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w *world, client *http.Client) {
		pad := strings.Repeat("0123456789", 10)
		w.serveWeb(func(rw http.ResponseWriter, r *http.Request) {
			http.ServeContent(rw, r, "", time.Time{}, strings.NewReader(pad+secret+pad))
		})
		want := pad + hidden + pad
		check := func(asked string, first, last int) {
			got := get(client, "https://api.test/", "Range", "bytes="+asked)
			if got.text != want[first:last+1] || got.Header.Get("Content-Range") != fmt.Sprintf("bytes %d-%d/%d", first, last, len(want)) {
				t.Errorf("%s: got %q, %v", asked, got.text, got.Header)
			}
		}
		for i := 0; i < len(want); i += 7 {
			check(fmt.Sprintf("%d-%d", i, i+2), i, min(i+2, len(want)-1))
			check(fmt.Sprintf("%d-", i), i, len(want)-1)
			check(fmt.Sprintf("-%d", i+1), len(want)-i-1, len(want)-1)
		}
		get(client, "https://api.test/", "Range", fmt.Sprintf("bytes=%d-", len(want))).expect(t, http.StatusRequestedRangeNotSatisfiable)
		get(client, "https://api.test/", "Range", "bytes=100-110,111-120").expect(t, http.StatusOK, want)
		if head := read(must(client.Head("https://api.test/"))); head.ContentLength != int64(len(want)) {
			t.Errorf("HEAD gives the length %d", head.ContentLength)
		}
	})
}
