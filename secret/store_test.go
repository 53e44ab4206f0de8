package secret

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/secret/internal/vault"
)

var acme = Key{Service: "acme"}

func TestMain(m *testing.M) {
	// No test may reach the keyring of whoever runs it.
	if os.Setenv("DBUS_SESSION_BUS_ADDRESS", "unix:path=/nonexistent/bus") != nil || flag.Set("rapid.seed", "1") != nil {
		os.Exit(1)
	}
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(folder, preferred string) *Store {
	return Open(Options{Folder: folder, HomeID: "test-home", Preferred: func() string { return preferred }})
}

func expectValue(t *testing.T, store *Store, key Key, want string) {
	t.Helper()
	if got, err := store.Get(key); got != want || err != nil {
		t.Fatalf("%v: got %q, %v; want %q", key, got, err, want)
	}
}

func expectFailure(t *testing.T, err error) {
	t.Helper()
	if errors.Is(err, ErrNotFound) || hint.Of(err) == "" {
		t.Fatalf("got %v; want a failure with a next step", err)
	}
}

func expectNoTrace(t *testing.T, folder, value string) {
	t.Helper()
	paths, _ := filepath.Glob(folder + "/*")
	for _, path := range paths {
		data, _ := os.ReadFile(path)
		if info, _ := os.Stat(path); strings.Contains(string(data), value) || info.Mode().Perm() != 0o600 {
			t.Errorf("%s (%v) holds %q", path, info.Mode(), data)
		}
	}
}

func TestScopes(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "mes secrets é")
	store := open(folder, "file")
	must(t, store.DeleteScope("box"))
	if kind, err := store.Kind(); kind != "" || err != nil || exists(folder) {
		t.Fatalf("a new store: %q, %v", kind, err)
	}
	must(t, store.Set(acme, "value-global"))
	must(t, store.Set(Key{Scope: "box", Service: "acme"}, "value-own"))
	expectNoTrace(t, folder, "value-")
	other := open(folder, "keyring")
	lookup := func(sandbox, want string) {
		t.Helper()
		if got, err := other.Lookup(t.Context(), sandbox, "acme"); got != want {
			t.Errorf("%s: got %q, %v", sandbox, got, err)
		}
	}
	lookup("box", "value-own")
	lookup("another", "value-global")
	must(t, store.DeleteScope("box"))
	lookup("box", "value-global")
	if store.DeleteScope("") == nil {
		t.Error("an empty ID was taken for the global scope")
	}
	must(t, store.Delete(acme))
	if _, err := other.Get(acme); !errors.Is(err, ErrNotFound) || !errors.Is(store.Delete(acme), ErrNotFound) {
		t.Errorf("after Delete: %v", err)
	}
	if (vault.Files{Folder: folder}).InUse() {
		t.Error("a value outlived its secret")
	}
}

func TestDamageIsNeverAnEmptyStore(t *testing.T) {
	overwrite := func(text string) func(string) error {
		return func(path string) error { return os.WriteFile(path, []byte(text), 0o600) }
	}
	for _, pattern := range []string{"index.json", "key.txt", "*.age"} {
		for _, damage := range []func(string) error{os.Remove, overwrite(""), overwrite("pasted-value\n"), overwrite(`{"version": 3}`)} {
			folder := t.TempDir()
			must(t, open(folder, "file").Set(acme, "value"))
			paths, _ := filepath.Glob(filepath.Join(folder, pattern))
			must(t, damage(paths[0]))
			store := open(folder, "file")
			_, err := store.Get(acme)
			expectFailure(t, err)
			if strings.Contains(err.Error(), "pasted") {
				t.Errorf("the error quotes the file: %v", err)
			}
			if err := store.Set(acme, "new"); pattern == "*.age" {
				expectValue(t, store, acme, "new")
			} else {
				expectFailure(t, err)
			}
		}
	}
}

func TestReadersNeverMissASecretBeingReplaced(t *testing.T) {
	folder := t.TempDir()
	must(t, open(folder, "file").Set(acme, "first"))
	var group errgroup.Group
	for writer := range 4 {
		group.Go(func() (err error) {
			store := open(folder, "file")
			for i := 0; i < 10 && err == nil; i++ {
				err = errors.Join(store.Set(acme, "next"), store.Set(Key{Scope: fmt.Sprint(writer, "-", i), Service: "acme"}, "own"))
				_, readErr := open(folder, "file").Get(acme)
				err = errors.Join(err, readErr)
			}
			return err
		})
	}
	must(t, group.Wait())
	if entries, err := open(folder, "file").List(); len(entries) != 41 {
		t.Errorf("%d entries, %v", len(entries), err)
	}
}

// crashing stops the caller dead, before or after a chosen write.
type crashing struct {
	vault.Vault
	countdown *int
}

type crash struct{}

func (c crashing) step() {
	if *c.countdown--; *c.countdown == 0 {
		panic(crash{})
	}
}

func (c crashing) Put(name, value string) error {
	c.step()
	defer c.step()
	return c.Vault.Put(name, value)
}

func (c crashing) Remove(name string) error {
	c.step()
	defer c.step()
	return c.Vault.Remove(name)
}

func survives(operation func()) (survived bool) {
	defer func() {
		if r := recover(); r != nil && r != (crash{}) {
			panic(r)
		}
	}()
	operation()
	return true
}

func TestCrashesLoseNothingAndLeaveNothing(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		folder := t.TempDir()
		held := ""
		for i, countdown := range rapid.SliceOfN(rapid.IntRange(0, 4), 1, 4).Draw(r, "crash points") {
			store := open(folder, "file")
			store.vault = func(string, string) vault.Vault { return crashing{vault.Files{Folder: folder}, &countdown} }
			next := rapid.SampledFrom([]string{fmt.Sprint("value", i), ""}).Draw(r, "value, or none to delete")
			finished := survives(func() {
				if next == "" {
					_ = store.Delete(acme)
				} else {
					_ = store.Set(acme, next)
				}
			})
			got, err := open(folder, "file").Get(acme)
			if err != nil && !errors.Is(err, ErrNotFound) || got != next && (finished || got != held) {
				r.Fatalf("held %q, wrote %q (finished: %t), read %q, %v", held, next, finished, got, err)
			}
			held = got
		}
		must(t, open(folder, "file").Set(acme, "last"))
		if files, _ := filepath.Glob(folder + "/*.age"); len(files) != 1 {
			r.Fatalf("left %v", files)
		}
	})
}
