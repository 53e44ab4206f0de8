// Package handover passes TCP connections from the guest to the daemon over a
// unix socket, so that their bytes need not cross the guest.
//
// Each is one byte with one descriptor. The daemon answers the first with one
// byte, since a security module may forbid the passing.
package handover
