package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sbx/sbx/internal/session"
)

const (
	readersPerSession, droppersPerSession = 10, 3
	// A dropper stays away long enough to have events to catch up on.
	dropPause = 100 * time.Millisecond
	// backlog is more than a connection's buffers hold, so that writing to a stalled reader blocks.
	backlog = "yes 'an earlier turn' | head -c 12000000"
	// chatter waits on a silent pipe, since a sleep for each line would fill the machine with forks.
	chatter = `exec 3<> <(:); for i in $(seq %d); do echo "%s $i"; read -t 0.02 -u 3; done; true`

	eventsPerRequest = 100
)

func measureSessions(b *bench) error {
	return b.serve(func(s *service) error {
		if err := b.followSessions(s); err != nil {
			return err
		}
		return b.replaySessions(s)
	})
}

// reader follows one turn of a session.
type reader struct {
	session, last string
	stream        io.ReadCloser
	// dropEvery is how many events it takes from one connection, or 0 for all.
	dropEvery int

	ids    []string
	text   strings.Builder
	delays []float64
}

func (r *reader) follow(s *service) error {
	for {
		var event session.Event
		var malformed error
		err := readEvents(r.stream, func(id string, data []byte) bool {
			event = session.Event{}
			malformed = json.Unmarshal(data, &event)
			r.last, r.ids = id, append(r.ids, id)
			if event.Type == "agent.message" && len(event.Content) == 1 && event.Content[0].Text != nil {
				r.text.WriteString(*event.Content[0].Text)
			}
			if r.dropEvery == 0 {
				r.delays = append(r.delays, time.Since(event.ProcessedAt).Seconds()*1000)
			}
			return malformed == nil && event.Type != turnEnded && (r.dropEvery == 0 || len(r.ids)%r.dropEvery != 0)
		})
		if err = errors.Join(err, malformed); err != nil || event.Type == turnEnded {
			return err
		}
		time.Sleep(dropPause)
		if r.stream, err = s.open(r.session, r.last); err != nil {
			return err
		}
	}
}

// audience is a session's readers, who all start after the same event.
type audience struct {
	session, start string
	readers        []*reader
}

// gather leaves its streams to end with the service if it fails.
func gather(s *service, firstScript string, lines int) (a audience, err error) {
	if a.session, a.start, err = s.begin(firstScript); err != nil {
		return a, err
	}
	for i := range readersPerSession {
		r := &reader{session: a.session}
		if i < droppersPerSession {
			r.dropEvery = lines/10 + i + 1
		}
		if r.stream, err = s.open(a.session, a.start); err != nil {
			return a, err
		}
		a.readers = append(a.readers, r)
	}
	return a, nil
}

// check counts the events that its readers lost or repeated. Any other difference is an error.
func (a audience) check(s *service, lines int) (wrong int, err error) {
	stored, err := s.stored(a.session)
	if err != nil {
		return 0, err
	}
	stored = stored[slices.Index(stored, a.start)+1:]
	var text strings.Builder
	for i := range lines {
		fmt.Fprintln(&text, a.session, i+1)
	}
	for _, r := range a.readers {
		switch count := lostOrRepeated(r.ids, stored); {
		case count > 0:
			wrong += count
		case !slices.Equal(r.ids, stored):
			return 0, fmt.Errorf("a reader of %s got its events out of order", a.session)
		case r.text.String() != text.String():
			return 0, fmt.Errorf("a reader of %s got other text than the script printed: %.200q", a.session, r.text.String())
		}
	}
	return wrong, nil
}

func lostOrRepeated(seen, stored []string) (count int) {
	surplus := map[string]int{}
	for _, id := range seen {
		surplus[id]++
	}
	for _, id := range stored {
		surplus[id]--
	}
	for _, n := range surplus {
		count += max(n, -n)
	}
	return count
}

// talk has every session print its lines at once, and waits for all readers.
func talk(s *service, audiences []audience, lines int) error {
	var readers sync.WaitGroup
	failures := make([]error, len(audiences)*readersPerSession)
	for i, a := range audiences {
		for j, r := range a.readers {
			readers.Go(func() { failures[i*readersPerSession+j] = r.follow(s) })
		}
	}
	for _, a := range audiences {
		if err := s.say(a.session, fmt.Sprintf(chatter, lines, a.session)); err != nil {
			return err
		}
	}
	readers.Wait()
	return cmp.Or(failures...)
}

func (b *bench) followSessions(s *service) error {
	audiences, lines := make([]audience, max(b.shrunk(20), 2)), max(b.shrunk(500), 20)
	daemon, err := b.daemonMemory()
	if err != nil {
		return err
	}
	for i, script := 0, backlog; i < len(audiences); i, script = i+1, "true" {
		if audiences[i], err = gather(s, script, lines); err != nil {
			return err
		}
	}
	stalled, err := s.open(audiences[0].session, "0")
	if err != nil {
		return err
	}
	defer stalled.Close()
	began := time.Now()
	memory, err := peak(daemon, func() (float64, error) { return 0, talk(s, audiences, lines) })
	if err != nil {
		return err
	}
	elapsed := time.Since(began)
	var wrong, deliveries int
	var delays []float64
	for _, a := range audiences {
		count, err := a.check(s, lines)
		if err != nil {
			return err
		}
		wrong += count
		for _, r := range a.readers {
			deliveries, delays = deliveries+len(r.ids), append(delays, r.delays...)
		}
	}
	work := fmt.Sprintf("Events lost or repeated, %d readers of %d sessions", len(audiences)*readersPerSession, len(audiences))
	b.row(work, fmt.Sprint(wrong, " of ", deliveries), "", "", "0", wrong == 0)
	if wrong > 0 { // -shrink judges no target, but this is a check as well
		return errors.New("readers lost or repeated events")
	}
	slices.Sort(delays)
	note("Events delivered to those readers", float64(deliveries)/elapsed.Seconds(), "a second")
	note("An event's delay, median", delays[len(delays)/2], "ms")
	note("An event's delay, 99th percentile", delays[len(delays)*99/100], "ms")
	note("The daemon's peak memory with those readers", memory, "MB")
	return nil
}

func (b *bench) replaySessions(s *service) error {
	few := max(b.shrunk(5000), eventsPerRequest)
	short, err := replay(s, few)
	if err != nil {
		return err
	}
	long, err := replay(s, 10*few)
	if err != nil {
		return err
	}
	return b.compare(comparison{
		work: fmt.Sprintf("Replay of %d events", 10*few), ours: long,
		peerName: fmt.Sprintf("%d events", few), peer: short,
		unit: "ms", warmUp: 1, rounds: 15, atMost: 12,
	})
}

// replay makes a session with this many events, and samples the milliseconds of streaming them all.
func replay(s *service, events int) (sample, error) {
	id, _, err := s.begin("true")
	if err != nil {
		return nil, err
	}
	stored, err := s.stored(id)
	for missing := events - len(stored); missing > 0 && err == nil; missing -= eventsPerRequest {
		err = s.send(id, slices.Repeat([]session.Input{{Type: session.UserInterrupt}}, min(missing, eventsPerRequest))...)
	}
	if err != nil {
		return nil, err
	}
	if stored, err = s.stored(id); err != nil {
		return nil, err
	} else if len(stored) != events {
		return nil, fmt.Errorf("%s has %d events, not %d", id, len(stored), events)
	}
	return func() (float64, error) {
		seen := make([]string, 0, events)
		elapsed, err := milliseconds(func() error {
			stream, err := s.open(id, "0")
			if err != nil {
				return err
			}
			return readEvents(stream, func(event string, _ []byte) bool {
				seen = append(seen, event)
				return event != stored[events-1]
			})
		})
		if err == nil && !slices.Equal(seen, stored) {
			err = fmt.Errorf("the replay of %s differs from its stored events", id)
		}
		return elapsed, err
	}, nil
}
