package secret

import (
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/godbus/dbus/v5"
	secretservice "github.com/zalando/go-keyring/secret_service"

	"github.com/sbx/sbx/secret/internal/vault"
)

// With no service folders, this bus can start nothing of the machine's.
const busConfig = `<busconfig><type>session</type><listen>unix:tmpdir=/tmp</listen>
<policy context="default"><allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy></busconfig>`

const loginCollection = dbus.ObjectPath("/org/freedesktop/secrets/collection/login")

// desktop is a private session bus, on which a real keyring can be started.
type desktop struct {
	t      *testing.T
	folder string
	bus    *dbus.Conn
}

func newDesktop(t *testing.T) *desktop {
	for _, program := range []string{"dbus-daemon", "gnome-keyring-daemon"} {
		if _, err := exec.LookPath(program); err != nil {
			if os.Getenv("CI") == "true" || os.Getenv("SBX_TEST_REQUIRE") == "1" {
				t.Fatal(err)
			}
			t.Skipf("%v; install the packages dbus and gnome-keyring", err)
		}
	}
	d := &desktop{t: t, folder: shortFolder(t)}
	address := "unix:path=" + d.folder + "/bus"
	t.Setenv("DBUS_SESSION_BUS_ADDRESS", address)
	must(t, os.WriteFile(d.folder+"/bus.conf", []byte(busConfig), 0o600))
	t.Cleanup(func() { _ = d.bus.Close() })
	d.start("dbus-daemon", "--nofork", "--config-file="+d.folder+"/bus.conf", "--address="+address)
	d.await("the bus", func() bool {
		var err error
		d.bus, err = dbus.SessionBus() // the connection that the keyring library shares
		return err == nil
	})
	return d
}

func shortFolder(t *testing.T) string {
	folder, err := os.MkdirTemp("/tmp", "sbx-bus") //nolint:usetesting // a socket's path must be short
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(folder) })
	return folder
}

func (d *desktop) start(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(d.t.Context(), program, args...)
	cmd.Env = []string{"HOME=" + d.folder, "XDG_RUNTIME_DIR=" + d.folder, "DBUS_SESSION_BUS_ADDRESS=" + os.Getenv("DBUS_SESSION_BUS_ADDRESS")}
	cmd.Stdin = strings.NewReader("test password")
	must(d.t, cmd.Start())
	d.t.Cleanup(func() { _ = cmd.Wait() })
	return cmd
}

func (d *desktop) await(what string, ready func() bool) {
	ctx, cancel := context.WithTimeout(d.t.Context(), 30*time.Second)
	defer cancel()
	for !ready() {
		select {
		case <-ctx.Done():
			d.t.Fatalf("gave up waiting for %s", what)
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func (d *desktop) collection() dbus.BusObject {
	return d.bus.Object("org.freedesktop.secrets", loginCollection)
}

func (d *desktop) startKeyring() *exec.Cmd {
	cmd := d.start("gnome-keyring-daemon", "--foreground", "--unlock", "--components=secrets")
	d.await("the keyring", func() bool {
		locked, err := d.collection().GetProperty("org.freedesktop.Secret.Collection.Locked")
		return err == nil && locked.Value() == false
	})
	return cmd
}

func (d *desktop) expectEntries(want int) {
	d.t.Helper()
	service, err := secretservice.NewSecretService()
	must(d.t, err)
	if items, err := service.SearchItems(d.collection(), map[string]string{"service": "sbx:test-home"}); len(items) != want || err != nil {
		d.t.Fatalf("the keyring holds %v, %v; want %d entries", items, err, want)
	}
}

func expectKind(t *testing.T, store *Store, want string) {
	t.Helper()
	if got, err := store.Kind(); got != want || err != nil {
		t.Fatalf("kind %q, %v; want %q", got, err, want)
	}
}

func TestRealKeyring(t *testing.T) {
	d := newDesktop(t)
	early := open(t.TempDir(), "auto")
	must(t, early.Set(acme, "a bus with no keyring"))
	expectKind(t, early, "file")

	keyring := d.startKeyring()
	must(t, early.Set(Key{Scope: "box", Service: "acme"}, "the choice stands"))
	d.expectEntries(0)

	folder := t.TempDir()
	store := open(folder, "auto")
	must(t, store.Set(acme, "value-old"))
	must(t, store.Set(acme, "value-é 'new'"))
	must(t, store.Set(Key{Scope: "box", Service: "acme"}, "value-own"))
	expectKind(t, store, "keyring")
	expectValue(t, open(folder, "file"), acme, "value-é 'new'")
	expectNoTrace(t, folder, "value-")
	d.expectEntries(2)

	must(t, d.bus.Object("org.freedesktop.secrets", "/org/freedesktop/secrets").
		Call("org.freedesktop.Secret.Service.Lock", 0, []dbus.ObjectPath{loginCollection}).Err)
	expectValue(t, store, acme, "value-é 'new'")
	restarted := open(folder, "auto")
	expectUnreadable := func() {
		t.Helper()
		_, err := restarted.Get(acme)
		expectFailure(t, err)
		expectFailure(t, restarted.Set(acme, "refused"))
		if has, err := restarted.Has("box", "acme"); !has || err != nil {
			t.Fatalf("Has = %t, %v", has, err)
		}
	}
	expectUnreadable()
	must(t, restarted.DeleteScope("box"))

	must(t, keyring.Process.Kill())
	_ = keyring.Wait()
	expectUnreadable()

	keyring = d.startKeyring()
	expectValue(t, restarted, acme, "value-é 'new'")

	must(t, keyring.Process.Signal(syscall.SIGSTOP))
	if _, err := (vault.Keyring{Service: "sbx:test-home", Patience: 100 * time.Millisecond}).Get("any"); err == nil || errors.Is(err, vault.ErrMissing) {
		t.Errorf("a keyring that hangs: %v", err)
	}
	must(t, keyring.Process.Signal(syscall.SIGCONT))

	must(t, restarted.Delete(acme))
	d.expectEntries(0)
	anew := open(folder, "file")
	must(t, anew.Set(acme, "chosen anew"))
	expectKind(t, anew, "file")
}

func TestWithoutAWorkingBus(t *testing.T) {
	folder := shortFolder(t)
	mute, err := new(net.ListenConfig).Listen(t.Context(), "unix", filepath.Join(folder, "mute"))
	must(t, err)
	defer func() { _ = mute.Close() }()
	for _, socket := range []string{"mute", "absent"} {
		t.Setenv("DBUS_SESSION_BUS_ADDRESS", "unix:path="+filepath.Join(folder, socket))
		store := open(t.TempDir(), "auto")
		must(t, store.Set(acme, "value"))
		expectKind(t, store, "file")
	}
	strict := open(t.TempDir(), "keyring")
	expectFailure(t, strict.Set(acme, "value"))
	expectKind(t, strict, "")
}
