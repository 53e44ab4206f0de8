package scrub

import (
	"archive/tar"
	"bytes"
	"encoding/pem"
	"fmt"
	"io"
	"strings"
	"testing"
)

func authority(name string) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: []byte(name)}))
}

func TestArchive(t *testing.T) {
	image, proxy, company := authority("image"), authority("proxy"), authority("company")
	record := "sbx-" + certificateName([]byte(company))
	const gone = "(gone)"
	cases := []struct {
		kind              byte
		name              string
		uid               int
		content, expected string
	}{
		{tar.TypeReg, ".sbx/bin/sbx-guest", 0, "", gone},
		{tar.TypeReg, "etc/gitconfig", 0, "[core]\n[user] name = \"Ada\" # set by sbx\n", "0:[core]\n"},
		{tar.TypeReg, "etc/group", 0, "staff:x:20:\nagent:x:20:\n", "0:staff:x:20:\nagent:x:1000:\n"},
		{tar.TypeReg, "etc/passwd", 0, "agent:x:501:20::/home/agent:/bin/sh\n", "0:agent:x:1000:1000::/home/agent:/bin/sh\n"},
		{tar.TypeSymlink, "etc/ssl/certs/0a1b2c3d.0", 0, record + ".pem", gone},
		{tar.TypeReg, "etc/ssl/certs/ca-certificates.crt", 0, image + company + proxy, "0:" + image},
		{tar.TypeLink, "etc/ssl/twin.pem", 0, "etc/ssl/certs/ca-certificates.crt", "0:etc/ssl/certs/ca-certificates.crt"},
		{tar.TypeReg, "etc/ssl/sbx-truststore.jks", 0, "binary", gone},
		{tar.TypeDir, "home/ada/", 0, "", gone},
		{tar.TypeReg, "home/ada/CLAUDE.md", 0, "<!-- sbx:instructions start -->\nours\n<!-- sbx:instructions end -->\n", gone},
		{tar.TypeDir, "home/ada/shop/", 0, "", gone},
		{tar.TypeReg, "home/agent/.tool/login.json", 501, "a real login", gone},
		{tar.TypeLink, "home/agent/backup", 501, "home/agent/.tool/login.json", gone},
		{tar.TypeReg, "home/agent/AGENTS.md", 501, "mine\n\n<!-- sbx:kits-section start -->\nours\n<!-- sbx:kits-section end -->\n", "1000:mine\n"},
		{tar.TypeReg, "opt/linked/login.json", 501, `{"token": "stand-in"}`, gone},
		{tar.TypeReg, "opt/other/login.json", 501, "{}", "1000:{}"},
		{tar.TypeReg, "opt/python/cacert.pem", 7, image + proxy, "7:" + image},
		{tar.TypeDir, "srv/data/", 0, "", "0:"},
		{tar.TypeReg, "srv/data/kept", 0, "x", "0:x"},
		{tar.TypeSymlink, "usr/local/bin/sbx-open", 0, "/.sbx/bin/sbx-guest", gone},
		{tar.TypeReg, "usr/local/share/ca-certificates/" + record + ".crt", 0, company, gone},
	}
	var in, out bytes.Buffer
	writer := tar.NewWriter(&in)
	for _, c := range cases {
		header := &tar.Header{Typeflag: c.kind, Name: c.name, Uid: c.uid, Mode: 0o755, Linkname: c.content}
		if c.kind == tar.TypeReg {
			header.Linkname, header.Size = "", int64(len(c.content))
		}
		_ = writer.WriteHeader(header)
		_, _ = io.WriteString(writer, c.content[:header.Size])
	}
	_ = writer.Close()
	whole := in.Bytes()
	rules := Rules{
		UID: 501, GID: 20, ProxyCA: []byte(proxy), Drop: []string{"/home/agent/.tool/login.json"},
		Sentinels: map[string][]string{"login.json": {"stand-in", ""}}, Mounts: []string{"/home/ada/shop", "/srv/data/shared"},
	}
	if err := Archive(&out, &in, rules); err != nil {
		t.Fatal(err)
	}
	got := map[string]string{}
	for reader := tar.NewReader(&out); ; {
		header, err := reader.Next()
		if err != nil {
			break
		}
		if _, found := got[header.Linkname]; header.Typeflag == tar.TypeLink && !found {
			t.Errorf("%s comes before its target", header.Name)
		}
		content, _ := io.ReadAll(reader)
		got[header.Name] = fmt.Sprint(header.Uid, ":", header.Linkname, string(content))
	}
	for _, c := range cases {
		if result, found := got[c.name]; found != (c.expected != gone) || found && result != c.expected {
			t.Errorf("%s: got %q (found: %t), want %q", c.name, result, found, c.expected)
		}
	}
	if cut := strings.Index(string(whole), "[core]") + 3; Archive(io.Discard, bytes.NewReader(whole[:cut]), rules) == nil {
		t.Error("half an archive passed for a whole one")
	}
}
