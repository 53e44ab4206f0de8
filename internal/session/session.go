// Package session runs the turns of an agent in a sandbox, and keeps their events.
package session
