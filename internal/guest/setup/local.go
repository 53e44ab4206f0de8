//go:build linux

package setup

import (
	"errors"

	"github.com/sbx/sbx/internal/guest/account"
	"github.com/sbx/sbx/internal/guest/protocol"
)

const aptOneID = "/etc/apt/apt.conf.d/00sbx-one-id"

// fitLocal adds what a sandbox of the local back end needs, and takes it from
// one whose files have moved to another.
func (s *system) fitLocal() (err error) {
	local := s.exists(protocol.SudoSocket)
	if local {
		err = s.linkToGuest(protocol.SudoPath)
	} else if s.isGuestLink(protocol.SudoPath) {
		err = s.remove(protocol.SudoPath)
	}
	if local && account.OneID() && s.exists("/etc/apt/apt.conf.d") {
		// apt checks that it has become _apt.
		return errors.Join(err, s.write(aptOneID, "APT::Sandbox::User \"root\";\n", 0o644))
	} else if s.exists(aptOneID) {
		return errors.Join(err, s.remove(aptOneID))
	}
	return err
}
