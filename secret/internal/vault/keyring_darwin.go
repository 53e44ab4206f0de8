package vault

import (
	"fmt"

	"github.com/sbx/sbx/internal/hint"
)

// maxKeychainValue is what fits, in base64, on the one line of input that the
// security tool reads.
const maxKeychainValue = 2800

func reachKeyring() error { return nil }

func fitsKeyring(value string) error {
	if len(value) > maxKeychainValue {
		return hint.With(fmt.Errorf("the keychain takes at most %d bytes for a secret", maxKeychainValue),
			"remove any secrets with `sbx secret rm` and run `sbx settings set secret.store file`")
	}
	return nil
}
