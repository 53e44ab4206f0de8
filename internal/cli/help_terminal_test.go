package cli

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/secure-systems-lab/go-securesystemslib/encrypted"
)

// A library that asks the terminal something as it loads would slow every command, and eat typed keys.
func TestCommandsSendTheTerminalNothingButTheirText(t *testing.T) {
	u := newUser(t)
	u.start("--no-input")
	u.expect("for more information about a command")
	u.exits(0)
	if strings.Contains(u.screen, "\x1b") {
		t.Errorf("help came with a control sequence: %q", u.screen)
	}
}

func TestSigningAsksOnlyForAPasswordThatTheKeyHas(t *testing.T) {
	u := newUser(t)
	kit, file := filepath.Join(u.folder, "team"), filepath.Join(u.folder, "team.key")
	u.must(os.CopyFS(kit, os.DirFS("testdata/team")))
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	u.must(err)
	plain, err := x509.MarshalPKCS8PrivateKey(key)
	u.must(err)
	for _, password := range []string{"", "hunter2"} {
		sealed, err := encrypted.EncryptWithCustomKDFParameters(plain, []byte(password), encrypted.Legacy) // the cheapest
		u.must(err)
		u.must(os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "ENCRYPTED SIGSTORE PRIVATE KEY", Bytes: sealed}), 0o600))
		u.start("kit", "sign", kit, "--key", file)
		if password != "" {
			u.answer("Password of the private key", password+"\r")
		}
		u.expect("Signed ")
		u.exits(0)
	}
}
