package client

import (
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"
)

const (
	// maxBacklog bounds what a guest has sent, unasked, and nobody has read.
	maxBacklog = 128 << 20
	// askedAllowance is the window of package ssh, with its framing.
	askedAllowance = 2<<20 + 64<<10
	// channelCost is charged for a channel until the guest confirms its end.
	channelCost = 16 << 10
	// drainGrace is how long a closed channel keeps its allowance, while it is emptied.
	drainGrace = time.Second
)

var errFlooded = errors.New("the sandbox sent more than the daemon holds for it")

// backlog bounds the memory of one connection. Package ssh keeps a window of
// packets for every channel, however small they are and even after a Close, and
// tells nobody. So this counts the bytes that arrive and are not read.
type backlog struct {
	unread, allowance atomic.Int64
	// open counts the channels, and waiting those with a Read under way.
	open, waiting atomic.Int64
}

// arrived accounts for bytes from the guest, and reports whether they fit.
func (b *backlog) arrived(count int) bool {
	open := b.open.Load()
	if b.waiting.Load() >= open { // nothing is held, so the rest was framing
		b.unread.Store(0)
	}
	return b.unread.Add(int64(count))+open*channelCost <= maxBacklog+b.allowance.Load()
}

// countedChannel is a channel in a [backlog]. Closing it discards what is unread.
type countedChannel struct {
	ssh.Channel
	backlog *backlog
	discard func()
	reading sync.Mutex
}

// count takes a channel into the backlog. The requests that it returns only
// tell, by ending, that the channel has.
func (c *Client) count(channel ssh.Channel, requests <-chan *ssh.Request, allowance int64) (ssh.Channel, <-chan *ssh.Request) {
	b, ended := &c.backlog, make(chan *ssh.Request)
	b.open.Add(1)
	b.allowance.Add(allowance)
	go func() {
		ssh.DiscardRequests(requests)
		close(ended)
	}()
	go func() {
		// No call has a second stream, so nobody else would ever read it.
		if n, _ := channel.Stderr().Read(make([]byte, 1)); n > 0 {
			_ = c.Close()
		}
	}()
	counted := &countedChannel{Channel: channel, backlog: b}
	counted.discard = sync.OnceFunc(func() {
		time.AfterFunc(drainGrace, func() { b.allowance.Add(-allowance) })
		go func() {
			_, _ = io.Copy(io.Discard, counted)
			<-ended
			b.open.Add(-1)
		}()
	})
	return counted, ended
}

func (c *countedChannel) Read(p []byte) (int, error) {
	c.reading.Lock() // so that the channel counts once
	defer c.reading.Unlock()
	c.backlog.waiting.Add(1)
	n, err := c.Channel.Read(p)
	c.backlog.waiting.Add(-1)
	c.backlog.unread.Add(int64(-n))
	return n, err
}

func (c *countedChannel) Close() error {
	c.discard()
	return c.Channel.Close()
}
