// Package apiport tells the proxy where `sbx serve` listens, so that no sandbox
// reaches it. Each server locks a file named PORT.RANDOM: a new daemon knows of
// it before its first connection, and a killed server reserves nothing.
package apiport

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/sbx/sbx/internal/atomicfile"
)

// Claim keeps sandboxes from a port of this machine.
type Claim struct{ lock *flock.Flock }

// Reserve claims a port. Call it before listening there.
func Reserve(folder string, port int) (Claim, error) {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return Claim{}, err
	}
	sweep(folder)
	lock := flock.New(filepath.Join(folder, fmt.Sprintf("%d.%s", port, rand.Text())))
	defer atomicfile.Changed()
	return Claim{lock}, lock.Lock()
}

// sweep spares a young file, which its server may be about to lock.
func sweep(folder string) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		path := filepath.Join(folder, entry.Name())
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > time.Minute && !isHeld(path) {
			_ = os.Remove(path) // it does no harm
		}
	}
}

// Lost reports whether the claim's file has been deleted.
func (c Claim) Lost() bool {
	_, err := os.Stat(c.lock.Path())
	return errors.Is(err, fs.ErrNotExist)
}

// Release ends the claim.
func (c Claim) Release() {
	_ = os.Remove(c.lock.Path()) // unlocked, it means nothing
	_ = c.lock.Close()
}

// Guard reads the claims in a folder. It is safe for concurrent use.
type Guard struct {
	Folder string

	mu      sync.Mutex
	look    atomicfile.Look
	entries []fs.DirEntry
}

// Reserved reports whether addr is a claimed port of this machine, or may be one.
func (g *Guard) Reserved(addr netip.AddrPort) bool {
	entries, err := g.claims()
	if err != nil {
		return isOwn(addr.Addr())
	}
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		return strings.HasPrefix(entry.Name(), strconv.Itoa(int(addr.Port()))+".") && isOwn(addr.Addr()) && isHeld(filepath.Join(g.Folder, entry.Name()))
	})
}

func (g *Guard) claims() ([]fs.DirEntry, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.look.Recent() {
		look := atomicfile.NewLook()
		entries, err := os.ReadDir(g.Folder)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		g.look, g.entries = look, entries
	}
	return g.entries, nil
}

func isHeld(path string) bool {
	lock := flock.New(path, flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	free, err := lock.TryRLock()
	return !free && !errors.Is(err, fs.ErrNotExist)
}

func isOwn(addr netip.Addr) bool {
	if addr = addr.WithZone("").Unmap(); addr.IsLoopback() || addr.IsUnspecified() {
		return true
	}
	own, err := net.InterfaceAddrs()
	return err != nil || slices.ContainsFunc(own, func(other net.Addr) bool {
		network, ok := other.(*net.IPNet)
		return ok && network.IP.Equal(addr.AsSlice())
	})
}
