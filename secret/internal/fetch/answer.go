package fetch

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"strings"
	"time"
)

// Answer is what a program gave.
type Answer struct {
	Value string
	// Expires is zero if the program stated no expiry.
	Expires time.Time
}

// farthest keeps a number of seconds within what a [time.Duration] holds.
const farthest = 1 << 33

// Parse reads a program's output. A JSON object that has both a token and an
// expiry gives those. Anything else is the value itself, JSON included, and
// expires only if it is a JWT that says so. The error holds no output.
func Parse(output []byte, now time.Time) (Answer, error) {
	var stated struct {
		Value       string          `json:"value"`
		Token       string          `json:"token"`
		AccessToken string          `json:"access_token"`
		ExpiresAt   json.RawMessage `json:"expires_at"`
		ExpiresIn   json.RawMessage `json:"expires_in"`
	}
	err := json.Unmarshal(output, &stated)
	token := cmp.Or(stated.Value, stated.Token, stated.AccessToken)
	if err != nil || token == "" || stated.ExpiresAt == nil && stated.ExpiresIn == nil {
		return Answer{string(output), jwtExpiry(string(output))}, nil
	}
	var date time.Time
	if json.Unmarshal(stated.ExpiresAt, &date) == nil && !date.IsZero() {
		return Answer{token, date}, nil
	}
	if since, ok := seconds(stated.ExpiresAt); ok {
		return Answer{token, time.Unix(0, 0).Add(since)}, nil
	}
	if left, ok := seconds(stated.ExpiresIn); ok {
		return Answer{token, now.Round(0).Add(left)}, nil
	}
	if cmp.Or(string(stated.ExpiresAt), "null") == "null" && cmp.Or(string(stated.ExpiresIn), "null") == "null" {
		return Answer{token, jwtExpiry(token)}, nil
	}
	return Answer{Value: token}, errors.New("expires_at must be an RFC 3339 time or seconds since 1970, and expires_in a number of seconds")
}

// seconds reads a number, which some issuers put in quotes.
func seconds(text json.RawMessage) (time.Duration, bool) {
	var number json.Number
	if json.Unmarshal(text, &number) != nil {
		return 0, false
	}
	count, err := number.Float64()
	return time.Duration(count * float64(time.Second)), err == nil && -farthest < count && count < farthest
}

func jwtExpiry(token string) time.Time {
	var claims struct {
		Exp json.RawMessage `json:"exp"`
	}
	if parts := strings.Split(token, "."); len(parts) == 3 {
		if payload, err := base64.RawURLEncoding.DecodeString(parts[1]); err == nil && json.Unmarshal(payload, &claims) == nil {
			if since, ok := seconds(claims.Exp); ok {
				return time.Unix(0, 0).Add(since)
			}
		}
	}
	return time.Time{}
}
