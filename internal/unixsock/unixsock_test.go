package unixsock

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestLongPathsAndStaleSockets(t *testing.T) {
	folder := filepath.Join(t.TempDir(), strings.Repeat("long é ", 20))
	if err := os.Mkdir(folder, 0o700); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(folder, "a.sock")
	for range 2 {
		listener, err := Listen(path)
		if err != nil {
			t.Fatal(err)
		}
		conn, err := Dial(t.Context(), path)
		if err != nil {
			t.Fatal(err)
		}
		_ = conn.Close()
		_ = listener.Close()
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatalf("socket: %v, %v", info, err)
	}
	if _, err := Dial(t.Context(), path); err == nil {
		t.Fatal("dialled a closed socket")
	}
}
