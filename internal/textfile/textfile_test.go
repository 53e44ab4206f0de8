package textfile

import (
	"errors"
	"testing"
)

func TestDecode(t *testing.T) {
	for name, input := range map[string]string{
		"clean":           "a: é\nb\n",
		"crlf":            "a: é\r\nb\r\n",
		"cr":              "a: é\rb\r",
		"bom":             "\xef\xbb\xbfa: é\nb\n",
		"utf-16le":        "\xff\xfea\x00:\x00 \x00\xe9\x00\r\x00\n\x00b\x00\n\x00",
		"utf-16be":        "\xfe\xff\x00a\x00:\x00 \x00\xe9\x00\n\x00b\x00\n",
		"utf-16le no bom": "a\x00:\x00 \x00\xe9\x00\n\x00b\x00\n\x00",
	} {
		got, err := Decode([]byte(input))
		if err != nil || string(got) != "a: é\nb\n" {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestDecodeNamesTheLineInAnotherEncoding(t *testing.T) {
	_, err := Decode([]byte("ok\ncaf\xe9\n"))
	var bad *EncodingError
	if !errors.As(err, &bad) || bad.Line != 2 {
		t.Fatalf("got %v", err)
	}
}
