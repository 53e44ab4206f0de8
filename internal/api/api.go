// Package api defines the daemon's /v1 HTTP API, and extends package client with
// all that the command line needs. Bodies are JSON. Long operations answer with one [Event]
// a line, and are undone if the client leaves first.
package api

import (
	"errors"
	"time"

	"github.com/sbx/sbx/client"
)

// Version changes when a client and a daemon could no longer understand each other.
const Version = "1"

// Headers of the handshake, sent with every request and response.
const (
	VersionHeader = "Sbx-Api-Version"
	BuildHeader   = "Sbx-Build"
)

// RetirePath is the same in every version of the API, as /v1/daemon is.
const RetirePath = "/v1/daemon/retire"

// StreamProtocol is the Upgrade token for the frames of package stream.
const StreamProtocol = "sbx-stream"

// Daemon describes the running daemon.
type Daemon struct {
	Version    string `json:"version"`
	Revision   string `json:"revision"`
	APIVersion string `json:"api_version"`
	PID        int    `json:"pid"`

	StartedAt time.Time `json:"started_at,omitzero"`
}

// Error is the body of every failed request.
type Error = client.Error

// Code is the kind of an [Error].
type Code = string

// The kinds of [Error].
const (
	CodeInvalid         Code = "invalid"
	CodeNotFound        Code = "not_found"
	CodeExists          Code = "exists"
	CodeInUse           Code = "in_use"
	CodeConsent         Code = "consent_needed"
	CodeCommandNotFound Code = "command_not_found"
	CodeNotExecutable   Code = "not_executable"
	CodeVersion         Code = "version_mismatch"
	CodeUnsupported     Code = "unsupported"
	CodeCannotMount     Code = "cannot_mount"
	CodeUnauthorized    Code = "unauthorized"
	CodeForbidden       Code = "forbidden"
	CodeLimit           Code = "over_limit"
	CodeUnavailable     Code = "unavailable"
	CodeFailed          Code = "failed"
)

// HasCode reports whether err is an [Error] of that kind.
func HasCode(err error, code Code) bool {
	var failure *Error
	return errors.As(err, &failure) && failure.Code == code
}
