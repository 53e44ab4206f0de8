//go:build !darwin

package vault

import (
	"context"
	"fmt"
	"time"

	"github.com/godbus/dbus/v5"
)

const busPatience = 2 * time.Second

// reachKeyring checks for a live session bus. Without one, the keyring library
// would launch a bus of its own, which nobody would ever stop.
func reachKeyring() error {
	ctx, cancel := context.WithTimeout(context.Background(), busPatience)
	defer cancel()
	bus, err := dbus.SessionBusPrivateNoAutoStartup(dbus.WithContext(ctx))
	if err == nil {
		defer func() { _ = bus.Close() }()
		err = bus.Auth(nil)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrNoKeyring, err)
	}
	return nil
}

// SystemKeyring returns the Secret Service.
func SystemKeyring(service string) Vault { return Keyring{Service: service} }
