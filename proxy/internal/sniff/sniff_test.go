package sniff

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"strings"
	"testing"
	"testing/iotest"
)

func clientHello(name string) []byte {
	client, server := net.Pipe()
	defer server.Close()
	go func() { _ = tls.Client(client, &tls.Config{ServerName: name}).Handshake() }()
	hello := make([]byte, 16<<10)
	n, _ := server.Read(hello)
	return hello[:n]
}

func TestFragmentedHello(t *testing.T) {
	var records []byte
	for _, b := range clientHello("a.test")[5:] {
		records = append(records, 22, 3, 1, 0, 1, b)
	}
	got, err := Read(iotest.OneByteReader(bytes.NewReader(records)))
	if err != nil || got.Protocol != TLS || got.ServerName != "a.test" || !bytes.Equal(got.Bytes, records) {
		t.Fatalf("got protocol %v, name %q, %v", got.Protocol, got.ServerName, err)
	}
	if _, err := Read(bytes.NewReader(records[:60])); err == nil {
		t.Error("half a hello passed")
	}
}

func TestOtherOpenings(t *testing.T) {
	for text, want := range map[string]Protocol{
		"": Other, "SSH-2.0-x\r\n": Other, "GET key\r\n": Other, "\x16\x00\x00\x00": Other,
		"PROPFIND / HTTP/1.1\r\n": HTTP, "GET /a-long-path": HTTP,
	} {
		if got, err := Read(strings.NewReader(text)); err != nil || got.Protocol != want {
			t.Errorf("%q: got %v, %v", text, got.Protocol, err)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(clientHello("a.test"))
	f.Add([]byte("GET / HTTP/1.1\r\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		r := bytes.NewReader(data)
		got, err := Read(r)
		if rest, _ := io.ReadAll(r); err == nil && !bytes.Equal(append(got.Bytes, rest...), data) {
			t.Fatal("bytes were lost or changed")
		}
	})
}
