package kubetest

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/client"
)

// InitImage returns a tiny image with busybox's sh and applets. A real cluster
// is given SBX_TEST_INIT_IMAGE, or else Docker Hub's busybox.
func (c *Cluster) InitImage(t testing.TB) string {
	t.Helper()
	if c.Real {
		return cmp.Or(os.Getenv("SBX_TEST_INIT_IMAGE"), "busybox:1.37")
	}
	return c.node.busybox
}

// importBusybox leaves the image on the engine, for the next run to find.
func importBusybox(ctx context.Context, engine *client.Client) (string, error) {
	path, err := exec.LookPath("busybox")
	if err != nil {
		return "", err
	}
	program, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	applets, err := exec.Command(path, "--list").Output()
	if err != nil {
		return "", err
	}
	var layer bytes.Buffer
	w := tar.NewWriter(&layer)
	err = errors.Join(
		w.WriteHeader(&tar.Header{Name: "tmp/", Typeflag: tar.TypeDir, Mode: 0o1777}),
		w.WriteHeader(&tar.Header{Name: "bin/", Typeflag: tar.TypeDir, Mode: 0o755}),
		w.WriteHeader(&tar.Header{Name: "bin/busybox", Mode: 0o755, Size: int64(len(program))}))
	_, _ = w.Write(program) // Close reports a failure
	for applet := range strings.FieldsSeq(string(applets)) {
		if applet != "busybox" {
			err = errors.Join(err, w.WriteHeader(&tar.Header{Name: "bin/" + applet, Typeflag: tar.TypeSymlink, Linkname: "busybox", Mode: 0o777}))
		}
	}
	if err := errors.Join(err, w.Close()); err != nil {
		return "", err
	}
	name := fmt.Sprintf("sbx-test/busybox:%.6x", sha256.Sum256(layer.Bytes()))
	if _, err := engine.ImageInspect(ctx, name); err == nil {
		return name, nil
	}
	progress, err := engine.ImageImport(ctx, image.ImportSource{Source: &layer, SourceName: "-"}, name, image.ImportOptions{Changes: []string{`CMD ["sh"]`}})
	if err != nil {
		return "", err
	}
	defer progress.Close()
	said, _ := io.ReadAll(progress)
	if _, err := engine.ImageInspect(ctx, name); err != nil {
		return "", fmt.Errorf("import %s: %s: %w", name, said, err)
	}
	return name, nil
}
