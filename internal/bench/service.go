package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/sbx/sbx/client"
	"github.com/sbx/sbx/internal/session"
)

const (
	turnEnded = "session.status_idle"
	// servicePatience turns an event that never comes into a failure.
	servicePatience = 10 * time.Minute
)

type object = map[string]any

// service is `sbx serve`, as a program with a key sees it.
type service struct {
	ctx    context.Context
	client client.Client
	// shell is the request for a session whose messages are bash scripts.
	shell object
}

// serve runs `sbx serve` for as long as work takes.
func (b *bench) serve(work func(*service) error) error {
	key, err := output(b.sbx("api-key", "create", "bench"))
	if err != nil {
		return err
	}
	server := b.sbx("serve", "--port", "0")
	server.Stderr = os.Stderr
	stdout, err := server.StdoutPipe()
	if err != nil {
		return err
	}
	if err := server.Start(); err != nil {
		return err
	}
	defer func() { _, _ = server.Cancel(), server.Wait() }()
	line, err := bufio.NewReader(stdout).ReadString('\n')
	at := strings.Index(line, "http")
	if at < 0 {
		return errors.Join(fmt.Errorf("sbx serve printed %q, and no address", line), err)
	}
	ctx, cancel := context.WithTimeout(b.ctx, servicePatience)
	defer cancel()
	s := &service{ctx: ctx, client: client.Client{URL: strings.TrimSpace(line[at:]), Key: key, Transport: &http.Transport{}}}
	agent, err := s.add("agents", object{"name": "bench", "model": "default", "kits": []string{"shell"}})
	if err != nil {
		return err
	}
	environment, err := s.add("environments", object{"name": "bench"})
	if err != nil {
		return err
	}
	s.shell = object{"agent": agent, "environment_id": environment}
	return work(s)
}

func (s *service) call(method, path string, body, answer any) error {
	response, err := s.client.Do(s.ctx, method, "/v1/"+path, body, nil)
	if err != nil {
		return fmt.Errorf("%s %s: %w", method, path, err)
	}
	defer response.Body.Close()
	return json.NewDecoder(response.Body).Decode(answer)
}

func (s *service) add(kind string, body object) (id string, err error) {
	var made struct{ ID string }
	err = s.call(http.MethodPost, kind, body, &made)
	return made.ID, err
}

func (s *service) send(id string, events ...session.Input) error {
	return s.call(http.MethodPost, "sessions/"+id+"/events", object{"events": events}, &struct{}{})
}

func (s *service) say(id, script string) error {
	return s.send(id, session.Input{Type: session.UserMessage, Content: []session.Block{session.TextBlock(script)}})
}

// begin makes a session and takes one turn, so that its sandbox is up. It returns the turn's last event too.
func (s *service) begin(script string) (id, last string, err error) {
	if id, err = s.add("sessions", s.shell); err != nil {
		return "", "", err
	}
	if err := s.say(id, script); err != nil {
		return "", "", err
	}
	stream, err := s.open(id, "0")
	if err != nil {
		return "", "", err
	}
	var failure error
	err = readEvents(stream, func(event string, data []byte) bool {
		var e session.Event
		if failure = json.Unmarshal(data, &e); e.Error != nil {
			failure = e.Error
		}
		last = event
		return failure == nil && e.Type != turnEnded
	})
	return id, last, errors.Join(err, failure)
}

// stored lists the IDs of a session's events, without the stream.
func (s *service) stored(id string) (ids []string, err error) {
	for query := ""; ; {
		var page struct {
			Data []struct{ ID string }
			Next string `json:"next_page"`
		}
		if err := s.call(http.MethodGet, "sessions/"+id+"/events"+query, nil, &page); err != nil {
			return nil, err
		}
		for _, event := range page.Data {
			ids = append(ids, event.ID)
		}
		if query = "?page=" + page.Next; page.Next == "" {
			return ids, nil
		}
	}
}

func (s *service) open(id, after string) (io.ReadCloser, error) {
	response, err := s.client.Do(s.ctx, http.MethodGet, "/v1/sessions/"+id+"/events/stream", nil, http.Header{"Last-Event-Id": {after}})
	if err != nil {
		return nil, fmt.Errorf("follow %s: %w", id, err)
	}
	return response.Body, nil
}

// readEvents hands over each event but pings until take has had enough, and closes the stream.
func readEvents(stream io.ReadCloser, take func(id string, data []byte) (more bool)) error {
	defer stream.Close()
	lines, id := bufio.NewScanner(stream), ""
	for lines.Buffer(nil, 8*mebibyte); lines.Scan(); {
		if rest, ok := bytes.CutPrefix(lines.Bytes(), []byte("id: ")); ok {
			id = string(rest)
		} else if data, ok := bytes.CutPrefix(lines.Bytes(), []byte("data: ")); ok && id != "" {
			if !take(id, data) {
				return nil
			}
			id = ""
		}
	}
	return errors.Join(errors.New("the stream of events ended early"), lines.Err())
}
