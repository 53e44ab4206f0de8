package daemon

import (
	"encoding/json"
	"errors"
	"time"
)

const (
	// keyringPatience keeps an unanswered unlock dialog from holding up the timeline.
	keyringPatience = 3 * time.Second
	// keyringPause keeps a dismissed dialog from returning with every command.
	keyringPause = 5 * time.Minute
	// shortestToken tells the tokens in a stored login from its other fields.
	shortestToken = 16
)

// secretReader finds the values that the timeline must not hold. It serves one caller at a time.
type secretReader struct {
	d        *daemon
	failedAt time.Time
}

func (s *secretReader) values() ([]string, error) {
	values, complete := s.d.secrets.Known(false)
	if !complete && time.Since(s.failedAt) > keyringPause {
		read := make(chan struct{})
		go func() { // a keyring cannot be interrupted
			defer close(read)
			s.d.secrets.Known(true)
		}()
		select {
		case <-read:
		case <-time.After(keyringPatience):
		}
		if values, complete = s.d.secrets.Known(false); !complete {
			s.failedAt = time.Now()
		}
	}
	for _, value := range values {
		var login map[string]any
		_ = json.Unmarshal([]byte(value), &login) // most are not JSON
		values = appendTokens(values, login)
	}
	if !complete {
		return values, errors.New("a secret cannot be read")
	}
	return values, nil
}

func appendTokens(values []string, fields map[string]any) []string {
	for _, field := range fields {
		switch field := field.(type) {
		case map[string]any:
			values = appendTokens(values, field)
		case string:
			if len(field) >= shortestToken {
				values = append(values, field)
			}
		}
	}
	return values
}
