package scrub

import (
	"bufio"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
)

const (
	maxCodings    = 2
	maxZstdWindow = 8 << 20 // RFC 9659
	encoderWindow = 17      // as a power of two
)

type encoder interface {
	io.WriteCloser
	Flush() error
}

// coding is a content coding that can be undone and applied again.
type coding struct {
	decode func(*bufio.Reader) (io.ReadCloser, error)
	encode func(io.Writer) (encoder, error)
}

func codingNamed(name string) (coding, bool) {
	switch name {
	case "gzip", "x-gzip":
		return coding{
			func(r *bufio.Reader) (io.ReadCloser, error) { return gzip.NewReader(r) },
			func(w io.Writer) (encoder, error) { return gzip.NewWriterLevel(w, gzip.BestSpeed) },
		}, true
	case "deflate":
		return coding{
			decodeDeflate,
			func(w io.Writer) (encoder, error) { return zlib.NewWriterLevel(w, zlib.BestSpeed) },
		}, true
	case "br":
		return coding{
			func(r *bufio.Reader) (io.ReadCloser, error) { return io.NopCloser(brotli.NewReader(r)), nil },
			func(w io.Writer) (encoder, error) {
				return brotli.NewWriterOptions(w, brotli.WriterOptions{Quality: 2, LGWin: encoderWindow}), nil
			},
		}, true
	case "zstd":
		return coding{decodeZstd, func(w io.Writer) (encoder, error) {
			return zstd.NewWriter(w, zstd.WithEncoderLevel(zstd.SpeedFastest),
				zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<encoderWindow))
		}}, true
	}
	return coding{}, false
}

// decodeDeflate also takes the bare stream that some servers send in place
// of the zlib format.
func decodeDeflate(r *bufio.Reader) (io.ReadCloser, error) {
	head, err := r.Peek(2)
	if err == nil && head[0]&0x0f == 8 && (int(head[0])<<8|int(head[1]))%31 == 0 {
		return zlib.NewReader(r)
	}
	return flate.NewReader(r), nil
}

func decodeZstd(r *bufio.Reader) (io.ReadCloser, error) {
	decoder, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
	if err != nil {
		return nil, err
	}
	return decoder.IOReadCloser(), nil
}

// codingsOf lists a response's codings in the order that they were applied.
func codingsOf(header http.Header) (codings []coding, err error) {
	for _, item := range listItems(header, "Content-Encoding") {
		name := strings.ToLower(item)
		if name == "identity" {
			continue
		}
		c, known := codingNamed(name)
		if !known || len(codings) == maxCodings {
			return nil, fmt.Errorf("the response has Content-Encoding %q, so it cannot be checked for secrets", item)
		}
		codings = append(codings, c)
	}
	return codings, nil
}

// acceptReadableCodings keeps the host from choosing a coding that would be refused.
func acceptReadableCodings(header http.Header) {
	offered := listItems(header, "Accept-Encoding")
	var kept []string
	for _, item := range offered {
		name, _, _ := strings.Cut(strings.ToLower(item), ";")
		name = strings.TrimSpace(name)
		if _, known := codingNamed(name); known || name == "identity" {
			kept = append(kept, item)
		}
	}
	switch len(kept) {
	case len(offered):
	case 0:
		header.Set("Accept-Encoding", "identity")
	default:
		header.Set("Accept-Encoding", strings.Join(kept, ", "))
	}
}

func listItems(header http.Header, name string) (items []string) {
	for _, value := range header[name] {
		for item := range strings.SplitSeq(value, ",") {
			if item = strings.TrimSpace(item); item != "" {
				items = append(items, item)
			}
		}
	}
	return items
}

// recode runs copyPlain between decoding src and encoding to dst.
func recode(dst io.Writer, src io.Reader, codings []coding, copyPlain func(io.Writer, io.Reader) error) error {
	if len(codings) == 0 {
		return copyPlain(dst, src)
	}
	outer := codings[len(codings)-1]
	in := bufio.NewReader(src)
	if _, err := in.Peek(1); err != nil {
		return ignoreEOF(err)
	}
	decoded, err := outer.decode(in)
	if err != nil {
		return fmt.Errorf("decode the response: %w", err)
	}
	defer decoded.Close()
	out := bufio.NewWriter(dst)
	encoded, err := outer.encode(out)
	if err != nil {
		return err
	}
	if err := recode(flushingEncoder{encoded, out}, decoded, codings[:len(codings)-1], copyPlain); err != nil {
		return err
	}
	if err := encoded.Close(); err != nil {
		return err
	}
	// Trailers arrive only once the body has been read to its end.
	if _, err := io.Copy(io.Discard, in); err != nil {
		return err
	}
	return out.Flush()
}

// flushingEncoder makes each write decodable at once, for event streams.
type flushingEncoder struct {
	encoder encoder
	out     *bufio.Writer
}

func (f flushingEncoder) Write(p []byte) (int, error) {
	n, err := f.encoder.Write(p)
	if err == nil {
		err = f.encoder.Flush()
	}
	if err == nil {
		err = f.out.Flush()
	}
	return n, err
}
