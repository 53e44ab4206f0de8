package e2e

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"testing"
)

// standInRegistries offers a package named greeting to npm, pip, Go and apt.
func standInRegistries(t *testing.T) http.Handler {
	const module, control = "module example.test/greeting\n", "Package: greeting\nVersion: 1\nArchitecture: all\nMaintainer: t <t@example.test>\nDescription: greets\n"
	tarball := tarGzip(t, map[string]string{
		"package/package.json": `{"name": "greeting", "version": "1.0.0"}`, "package/index.js": `module.exports = "hello"`,
	})
	wheel := zipped(t, map[string]string{
		"greeting.py":                     `print("hello")`,
		"greeting-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n",
		"greeting-1.0.dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		"greeting-1.0.dist-info/RECORD":   "",
	})
	deb := "!<arch>\n" + arMember("debian-binary", "2.0\n") +
		arMember("control.tar.gz", tarGzip(t, map[string]string{"control": control})) +
		arMember("data.tar.gz", tarGzip(t, map[string]string{"greeting": "hello"}))
	index := control + fmt.Sprintf("Filename: ./greeting.deb\nSize: %d\nSHA256: %x\n", len(deb), sha256.Sum256([]byte(deb)))

	mux := http.NewServeMux()
	for path, content := range map[string]string{
		"/hello":            "hello",
		"/npm/greeting.tgz": tarball,

		"/simple/greeting/":                    fmt.Sprintf(`<!DOCTYPE html><a href="/files/greeting-1.0-py3-none-any.whl#sha256=%x">greeting</a>`, sha256.Sum256([]byte(wheel))),
		"/files/greeting-1.0-py3-none-any.whl": wheel,

		"/go/example.test/greeting/@v/v1.0.0.info": `{"Version": "v1.0.0"}`,
		"/go/example.test/greeting/@v/v1.0.0.mod":  module,
		"/go/example.test/greeting/@v/v1.0.0.zip": zipped(t, map[string]string{
			"example.test/greeting@v1.0.0/go.mod": module, "example.test/greeting@v1.0.0/greeting": "hello",
		}),

		"/apt/Release":      fmt.Sprintf("Date: Sat, 01 Jan 2000 00:00:00 UTC\nSHA256:\n %x %d Packages\n", sha256.Sum256([]byte(index)), len(index)),
		"/apt/Packages":     index,
		"/apt/greeting.deb": deb,
	} {
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, content) })
	}
	mux.HandleFunc("/npm/greeting", func(w http.ResponseWriter, r *http.Request) {
		digest := sha512.Sum512([]byte(tarball))
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"name": "greeting", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {"name": "greeting", "version": "1.0.0",
			"dist": {"tarball": "https://%s/npm/greeting.tgz", "integrity": "sha512-%s"}}}}`, r.Host, base64.StdEncoding.EncodeToString(digest[:]))
	})
	return mux
}

func tarGzip(t *testing.T, files map[string]string) string {
	var content bytes.Buffer
	compressor := gzip.NewWriter(&content)
	archive := tar.NewWriter(compressor)
	for path, text := range files {
		check(t, archive.WriteHeader(&tar.Header{Name: path, Mode: 0o644, Size: int64(len(text))}))
		_, _ = io.WriteString(archive, text)
	}
	check(t, archive.Close())
	check(t, compressor.Close())
	return content.String()
}

func zipped(t *testing.T, files map[string]string) string {
	var content bytes.Buffer
	archive := zip.NewWriter(&content)
	for path, text := range files {
		file, err := archive.Create(path)
		check(t, err)
		_, _ = io.WriteString(file, text)
	}
	check(t, archive.Close())
	return content.String()
}

// arMember is one file of a Debian package, as deb(5) lays it out.
func arMember(name, content string) string {
	return fmt.Sprintf("%-16s%-12d%-6d%-6d%-8o%-10d`\n%s%s", name, 0, 0, 0, 0o644, len(content), content, "\n"[:len(content)%2])
}
