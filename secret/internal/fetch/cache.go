package fetch

import (
	"context"
	"errors"
	"sync"
	"time"
)

// FailurePause is how long a failure is repeated to callers before another run.
const FailurePause = 5 * time.Second

// expiryMargin covers a request's journey and a server whose clock is ahead.
const expiryMargin = 10 * time.Second

// Cache shares runs and their results by name. The zero value is ready.
type Cache struct {
	mu      sync.Mutex
	results map[string]*result
	closed  bool
	running sync.WaitGroup
}

type result struct {
	Answer
	fetchedAt time.Time
	failure   error
	failedAt  time.Time
	current   *flight
}

// flight is a run under way. Its outcome may be read once done is closed.
type flight struct {
	cancel context.CancelFunc
	done   chan struct{}
	answer Answer
	err    error
}

// now leaves out the monotonic reading, which stands still while a laptop
// sleeps and its tokens expire.
func now() time.Time { return time.Now().Round(0) }

func within(since time.Time, span time.Duration) bool {
	age := now().Sub(since)
	return 0 <= age && age < span
}

// Get returns a value younger than life and not expired, from run if need be. In
// the last tenth of its life a value is renewed in the background, so that a failure
// then costs nothing. A run outlives ctx, since others may wait for it.
func (c *Cache) Get(ctx context.Context, name string, life time.Duration, run func(context.Context) (Answer, error)) (string, error) {
	c.mu.Lock()
	if c.closed {
		c.mu.Unlock()
		return "", errors.New("the store is closed")
	}
	r := c.result(name)
	if !r.Expires.IsZero() {
		life = max(0, min(life, r.Expires.Sub(r.fetchedAt)-expiryMargin))
	}
	if r.current == nil && !within(r.fetchedAt, life-life/10) && !within(r.failedAt, FailurePause) {
		c.start(r, run)
	}
	seen, valid := *r, within(r.fetchedAt, life)
	if !valid && seen.current == nil && seen.failure == nil {
		c.start(r, run) // the clock moved between the two readings
		seen = *r
	}
	c.mu.Unlock()

	switch {
	case valid:
		return seen.Value, nil
	case seen.current == nil:
		return "", seen.failure
	}
	select {
	case <-seen.current.done:
		return seen.current.answer.Value, seen.current.err
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

func (c *Cache) result(name string) *result {
	if c.results == nil {
		c.results = map[string]*result{}
	}
	if c.results[name] == nil {
		c.results[name] = &result{}
	}
	return c.results[name]
}

func (c *Cache) start(r *result, run func(context.Context) (Answer, error)) {
	ctx, cancel := context.WithCancel(context.Background())
	f := &flight{cancel: cancel, done: make(chan struct{})}
	r.current = f
	c.running.Add(1)
	go func() {
		defer c.running.Done()
		defer close(f.done)
		defer cancel()
		f.answer, f.err = run(ctx)
		c.mu.Lock()
		defer c.mu.Unlock()
		if f.err == nil {
			*r = result{Answer: f.answer, fetchedAt: now()}
		} else {
			r.failure, r.failedAt, r.current = f.err, now(), nil
		}
	}()
}

// Seed records a value that has just been fetched by other means.
func (c *Cache) Seed(name string, answer Answer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.result(name)
	r.Answer, r.fetchedAt = answer, now()
}

// Forget drops a value, and ends any run for it.
func (c *Cache) Forget(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r := c.results[name]; r != nil && r.current != nil {
		r.current.cancel()
	}
	delete(c.results, name)
}

// Close ends all runs and waits for them.
func (c *Cache) Close() {
	c.mu.Lock()
	c.closed = true
	for _, r := range c.results {
		if r.current != nil {
			r.current.cancel()
		}
	}
	c.mu.Unlock()
	c.running.Wait()
}

// Values returns the latest value of each name, expired or not.
func (c *Cache) Values() (values []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range c.results {
		if r.Value != "" {
			values = append(values, r.Value)
		}
	}
	return values
}
