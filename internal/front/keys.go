package front

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sbx/sbx/internal/apikey"
)

// keyring is the keys in force, and what is known of those in use.
type keyring struct {
	store *apikey.Store
	extra []apikey.Key

	mu      sync.Mutex
	holders map[string]*holder // by hash, since a name may be given to a new key
}

// holder is all the clients of one key.
type holder struct {
	name string
	// valid ends when the key is removed.
	valid    context.Context
	end      context.CancelFunc
	open     atomic.Int64
	requests allowance
}

func (k *keyring) list() ([]apikey.Key, error) {
	if k.store == nil {
		return k.extra, nil
	}
	stored, err := k.store.List()
	if err != nil {
		return nil, err
	}
	return slices.Concat(stored, k.extra), nil
}

func (k *keyring) holderOf(key apikey.Key) *holder {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.holders == nil {
		k.holders = map[string]*holder{}
	}
	if k.holders[key.SHA256] == nil {
		h := &holder{name: key.Name}
		h.valid, h.end = context.WithCancel(context.Background())
		k.holders[key.SHA256] = h
	}
	return k.holders[key.SHA256]
}

// endRemoved cuts the requests of keys that are gone, or of all if none can be read.
func (k *keyring) endRemoved() {
	k.mu.Lock()
	defer k.mu.Unlock()
	keys, _ := k.list()
	for hash, h := range k.holders {
		if !slices.ContainsFunc(keys, func(key apikey.Key) bool { return key.SHA256 == hash }) {
			h.end()
			delete(k.holders, hash)
		}
	}
}
