//go:build linux

package account

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// Credential returns what a child needs to become the user. It is nil if this
// process is that user and cannot change its groups.
func (u User) Credential() *syscall.Credential {
	if os.Geteuid() != 0 && u.UID == os.Geteuid() {
		return nil
	}
	credential := &syscall.Credential{Uid: uint32(u.UID), Gid: uint32(u.GID)}
	for _, group := range u.Groups {
		credential.Groups = append(credential.Groups, uint32(group))
	}
	return credential
}

// Do calls work with the user's rights over files, and gives the user the files
// that it creates. Goroutines that work starts do not share those rights.
func (u User) Do(work func() error) error {
	if u.Credential() == nil || OneID() {
		return work()
	}
	result := make(chan error)
	go func() {
		// These rights belong to one thread, which ends with this goroutine
		// unless they are restored.
		runtime.LockOSThread()
		groups, err := unix.Getgroups()
		if err == nil {
			err = assume(u.UID, u.GID, u.Groups)
		}
		if err != nil {
			result <- fmt.Errorf("act as the user %s: %w", u.Name, err)
			return
		}
		err = work()
		if assume(os.Geteuid(), os.Getegid(), groups) == nil {
			runtime.UnlockOSThread()
		}
		result <- err
	}()
	return <-result
}

func assume(uid, gid int, groups []int) error {
	if err := errors.Join(unix.Setgroups(groups), unix.Setfsgid(gid), unix.Setfsuid(uid)); err != nil {
		return err
	}
	// setfsuid reports no failure, only the previous value.
	if current, _ := unix.SetfsuidRetUid(uid); current != uid {
		return unix.EPERM
	}
	return nil
}
