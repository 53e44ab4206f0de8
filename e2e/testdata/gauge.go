package main

import (
	"encoding/json"
	"net"
	"os"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/version"
)

// The tests choose the release that a command or daemon takes itself for.
func init() { version.Version = os.Getenv("XDG_SBX_TEST_VERSION") }

// The tests add this file to sbx, to ask a daemon what it holds.
func init() {
	socket := os.Getenv("XDG_SBX_TEST_GAUGE")
	if socket == "" || !slices.Equal(os.Args[1:], []string{"daemon", "start"}) {
		return
	}
	_ = os.Remove(socket)
	listener, err := net.Listen("unix", socket)
	if err != nil {
		panic(err)
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			runtime.GC()
			runtime.GC() // which empties the pools
			var memory runtime.MemStats
			runtime.ReadMemStats(&memory)
			var stacks strings.Builder
			_ = pprof.Lookup("goroutine").WriteTo(&stacks, 1)
			descriptors, _ := os.ReadDir("/dev/fd")
			_ = json.NewEncoder(conn).Encode(map[string]any{
				"Goroutines": runtime.NumGoroutine(), "Descriptors": len(descriptors), "Heap": memory.HeapAlloc, "Stacks": stacks.String(),
			})
			_ = conn.Close()
		}
	}()
}
