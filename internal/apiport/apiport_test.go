package apiport

import (
	"net"
	"net/netip"
	"path/filepath"
	"testing"
)

func TestClaimCoversThisMachineForAsLongAsItIsHeld(t *testing.T) {
	guard := &Guard{Folder: filepath.Join(t.TempDir(), "ports")}
	expect := func(address string, want bool) {
		t.Helper()
		if got := guard.Reserved(netip.MustParseAddrPort(address)); got != want {
			t.Errorf("%s: reserved is %v", address, got)
		}
	}
	expect("127.0.0.1:3000", false)
	claim, err := Reserve(guard.Folder, 3000)
	if err != nil {
		t.Fatal(err)
	}
	for _, address := range []string{"127.0.0.1:3000", "127.9.9.9:3000", "[::1]:3000", "[::ffff:127.0.0.1]:3000", "0.0.0.0:3000", "[::]:3000"} {
		expect(address, true)
	}
	own, _ := net.InterfaceAddrs()
	for _, address := range own {
		expect(net.JoinHostPort(address.(*net.IPNet).IP.String(), "3000"), true)
	}
	expect("127.0.0.1:300", false)
	expect("[2001:db8::99]:3000", false)

	_ = claim.lock.Close() // as when its process is killed
	expect("127.0.0.1:3000", false)
	if claim.Release(); !claim.Lost() {
		t.Error("the file is left")
	}
}
