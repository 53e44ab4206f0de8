//go:build linux

package network

import (
	"container/list"
	"net/netip"
	"sync"
)

// maxNames bounds the table, which then forgets the name least recently used.
const maxNames = 8192

// nameTable lends addresses from 198.18.0.0/15 (RFC 2544) to names.
type nameTable struct {
	pool netip.Prefix

	mu        sync.Mutex
	last      netip.Addr
	recent    list.List // of lease, most recently used first
	byName    map[string]*list.Element
	byAddress map[netip.Addr]*list.Element
}

type lease struct {
	name    string
	address netip.Addr
}

func newNameTable() *nameTable {
	return &nameTable{
		pool:      netip.MustParsePrefix("198.18.0.0/15"),
		last:      netip.MustParseAddr(ownAddress),
		byName:    map[string]*list.Element{},
		byAddress: map[netip.Addr]*list.Element{},
	}
}

func (t *nameTable) address(name string) netip.Addr {
	t.mu.Lock()
	defer t.mu.Unlock()
	if element, known := t.byName[name]; known {
		t.recent.MoveToFront(element)
		return element.Value.(lease).address
	}
	if t.recent.Len() == maxNames {
		oldest := t.recent.Remove(t.recent.Back()).(lease)
		delete(t.byName, oldest.name)
		delete(t.byAddress, oldest.address)
	}
	// Going round the whole pool keeps a forgotten address unused for as long as possible.
	for {
		if t.last = t.last.Next(); !t.pool.Contains(t.last) {
			t.last = netip.MustParseAddr(ownAddress).Next()
		}
		if t.byAddress[t.last] == nil {
			break
		}
	}
	element := t.recent.PushFront(lease{name, t.last})
	t.byName[name], t.byAddress[t.last] = element, element
	return t.last
}

// host returns the name that holds address, or else the address as text.
func (t *nameTable) host(address netip.Addr) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	element, known := t.byAddress[address]
	if !known {
		return address.String()
	}
	t.recent.MoveToFront(element)
	return element.Value.(lease).name
}
