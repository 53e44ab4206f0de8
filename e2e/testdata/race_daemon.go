package main

import (
	"os"
	"slices"
	"syscall"
)

// raceBuild is the path of the same program with the race detector, set when linking.
var raceBuild string

// The tests add this file to sbx. The detector makes a start five times as
// slow, which a daemon pays once, and commands thousands of times.
func init() {
	if os.Getenv("GORACE") != "" && len(os.Args) > 2 && slices.Equal(os.Args[1:3], []string{"daemon", "start"}) {
		panic(syscall.Exec(raceBuild, os.Args, os.Environ()))
	}
}
