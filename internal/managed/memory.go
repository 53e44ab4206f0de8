package managed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/sbx/sbx/internal/memory"
)

const maxMemoryStores, maxStoreName, maxStoreDescription, maxStoreSlug = 1000, 255, 1024, 48

// MemoryStore describes a store of package memory.
type MemoryStore struct {
	Object
	Name        string `json:"name"`
	Description string `json:"description"`
	// Store is its name for `sbx memory` and --memory. It never changes.
	Store string `json:"store"`
}

type storedMemoryStore struct {
	MemoryStore
	// Born tells the store from a later one of its name.
	Born time.Time `json:"born"`
}

// MemoryStoreRequest creates or updates a memory store.
type MemoryStoreRequest struct {
	Name        *string            `json:"name,omitempty"`
	Description *string            `json:"description,omitempty"`
	Metadata    map[string]*string `json:"metadata,omitempty"`
}

// DeletedMemory confirms the deletion of a memory or of a store.
type DeletedMemory struct {
	ID   string `json:"id"`
	Type string `json:"type"`
}

func memoryRoutes() []Route {
	const one = " /v1/memory_stores/{memory_store_id}"
	return slices.Concat([]Route{
		answerBody("POST /v1/memory_stores", "Create a memory store", (*Service).createMemoryStore),
		answer("GET /v1/memory_stores", "List memory stores, with those of sbx memory", (*Service).listMemoryStores),
		answer("GET"+one, "Describe a memory store", func(s *Service, r *http.Request) (MemoryStore, error) {
			_, store, err := s.findMemoryStore(r.Context(), r.PathValue("memory_store_id"))
			return store, err
		}),
		answerBody("POST"+one, "Change a memory store's name, description or metadata", func(s *Service, r *http.Request, in MemoryStoreRequest) (MemoryStore, error) {
			return s.changeMemoryStore(r, func(m *MemoryStore) error { return cmp.Or(m.checkLive(), m.apply(in)) })
		}),
		answer("POST"+one+"/archive", "Close a memory store to new sessions and to writes through this API", func(s *Service, r *http.Request) (MemoryStore, error) {
			return s.changeMemoryStore(r, func(m *MemoryStore) error { m.archive(); return nil })
		}),
		answer("DELETE"+one, "Delete a memory store that no sandbox has", (*Service).deleteMemoryStore),
	}, noteRoutes(), memoryVersionRoutes())
}

func (s *Service) memoryStores() table[storedMemoryStore] {
	return table[storedMemoryStore]{s, "memory store"}
}

func (s *Service) lockMemoryStores() (unlock func()) { return s.lock("memory store names") }

func (m storedMemoryStore) describes(store memory.Store) bool {
	return m.Store == store.Name && m.Born.Equal(store.CreatedAt)
}

func (m *MemoryStore) apply(in MemoryStoreRequest) (err error) {
	m.Name, m.Description, m.UpdatedAt = *cmp.Or(in.Name, &m.Name), *cmp.Or(in.Description, &m.Description), now()
	if strings.ContainsFunc(m.Name, unicode.IsControl) {
		return invalid("name", "it holds a control character")
	}
	m.Metadata, err = m.Metadata.patched(in.Metadata)
	return cmp.Or(checkText("name", m.Name, 1, maxStoreName), checkText("description", m.Description, 0, maxStoreDescription), err)
}

func (s *Service) openMemory(ctx context.Context) (*memory.DB, []memory.Store, error) {
	db, err := s.host.Memory(ctx)
	if err != nil {
		return nil, nil, err
	}
	stores, err := db.Stores(ctx)
	return db, stores, err
}

func (s *Service) findMemoryStore(ctx context.Context, id string) (*memory.DB, MemoryStore, error) {
	stored, err := s.memoryStores().get(ctx, id)
	if err != nil && !hasStatus(err, http.StatusNotFound) {
		return nil, MemoryStore{}, err
	}
	db, stores, err := s.openMemory(ctx)
	if err == nil && !slices.ContainsFunc(stores, stored.describes) {
		err = &Error{Status: http.StatusNotFound, Code: "memory_store_not_found", Message: notFound("memory store", id).Error()}
	}
	return db, stored.MemoryStore, err
}

// liveMemoryStore finds a store that a session may be given. store is its name in package memory.
func (s *Service) liveMemoryStore(ctx context.Context, id string) (store string, shown MemoryStore, err error) {
	_, shown, err = s.findMemoryStore(ctx, id)
	return shown.Store, shown, cmp.Or(err, shown.checkLive())
}

// listMemoryStores first catches up with the stores that were made or removed by other means.
func (s *Service) listMemoryStores(r *http.Request) (page Page[MemoryStore], err error) {
	defer s.lockMemoryStores()()
	_, stores, err := s.openMemory(r.Context())
	known, unread := s.memoryStores().all(r.Context(), "")
	if err := cmp.Or(err, unread); err != nil {
		return page, err
	}
	for _, stored := range known {
		if i := slices.IndexFunc(stores, stored.describes); i >= 0 {
			stores = slices.Delete(stores, i, i+1)
		} else if err := s.memoryStores().remove(r.Context(), stored.ID); err != nil {
			return page, err
		}
	}
	slices.SortStableFunc(stores, func(a, b memory.Store) int { return a.CreatedAt.Compare(b.CreatedAt) })
	for _, store := range stores {
		object := Object{ID: newID("memstore"), Type: "memory_store", CreatedAt: store.CreatedAt, UpdatedAt: store.CreatedAt, Metadata: Metadata{}}
		adopted := storedMemoryStore{MemoryStore{Object: object, Name: store.Name, Store: store.Name}, store.CreatedAt}
		if err := s.memoryStores().add(r.Context(), "", object.ID, object.CreatedAt, adopted); err != nil {
			return page, err
		}
	}
	return list(r, s.memoryStores(), "", func(m storedMemoryStore) (MemoryStore, bool) { return m.MemoryStore, true })
}

func storeSlug(name string) string {
	words := strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
	return cmp.Or(strings.TrimRight(fmt.Sprintf("%.*s", maxStoreSlug, strings.Join(words, "-")), "-"), "memory")
}

func (s *Service) createMemoryStore(r *http.Request, in MemoryStoreRequest) (m MemoryStore, err error) {
	if m.Object, err = newObject("memory_store", "memstore", nil); err == nil {
		err = m.apply(in)
	}
	if m.UpdatedAt = m.CreatedAt; err != nil {
		return m, err
	}
	defer s.lockMemoryStores()()
	ctx := context.WithoutCancel(r.Context())
	db, stores, err := s.openMemory(ctx)
	if len(stores) >= maxMemoryStores {
		return m, invalid("body", "there are %d memory stores, which is the limit; delete some first", maxMemoryStores)
	}
	for n, created := 1, false; err == nil && !created; n++ { // names may repeat here, but not in package memory
		if m.Store = storeSlug(m.Name); n > 1 {
			m.Store += fmt.Sprint("-", n)
		}
		created, err = db.Ensure(ctx, m.Store)
	}
	if err != nil {
		return m, err
	}
	stores, err = db.Stores(ctx)
	i := slices.IndexFunc(stores, func(store memory.Store) bool { return store.Name == m.Store })
	if i < 0 {
		return m, cmp.Or(err, conflict("memory store %s was removed while it was made; try again", m.Store))
	}
	return m, s.memoryStores().add(ctx, "", m.ID, m.CreatedAt, storedMemoryStore{m, stores[i].CreatedAt})
}

func (s *Service) changeMemoryStore(r *http.Request, edit func(*MemoryStore) error) (MemoryStore, error) {
	_, store, err := s.findMemoryStore(r.Context(), r.PathValue("memory_store_id"))
	if err != nil {
		return store, err
	}
	stored, err := s.memoryStores().change(r.Context(), store.ID, func(m *storedMemoryStore) error { return edit(&m.MemoryStore) })
	return stored.MemoryStore, err
}

func (s *Service) deleteMemoryStore(r *http.Request) (DeletedMemory, error) {
	defer s.lockMemoryStores()()
	db, store, err := s.findMemoryStore(r.Context(), r.PathValue("memory_store_id"))
	if err != nil {
		return DeletedMemory{}, err
	}
	if users := s.host.MemoryUsers(store.Store); len(users) > 0 {
		return DeletedMemory{}, conflict("memory store %s is in use by %s; archive those sessions or remove those sandboxes first", store.ID, strings.Join(users, ", "))
	}
	if err := db.RemoveStore(r.Context(), store.Store); err != nil && !errors.Is(err, memory.ErrNotFound) {
		return DeletedMemory{}, err
	}
	return DeletedMemory{ID: store.ID, Type: "memory_store_deleted"}, s.memoryStores().remove(r.Context(), store.ID)
}
