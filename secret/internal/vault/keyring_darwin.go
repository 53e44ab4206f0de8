package vault

// maxKeychainValue is what fits, in base64, on the one line of input that the
// security tool reads.
const maxKeychainValue = 2800

func reachKeyring() error { return nil }

// SystemKeyring returns the keychain.
func SystemKeyring(service string) Vault {
	return Split{Vault: Keyring{Service: service}, Size: maxKeychainValue}
}
