// This stand-in for the guest answers one command per line, through the relay
// or on the socket that the test listens on.
package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"
)

func main() {
	if os.Args[1] == "relay" {
		serve(os.Stdin, os.Stdout)
		return
	}
	if os.Args[1] == "step" {
		step(os.Args[2], os.Args[3])
		return
	}
	ended := make(chan os.Signal, 1)
	signal.Notify(ended, syscall.SIGTERM)
	if conn, err := net.Dial("unix", "/.sbx/host/test.sock"); err == nil {
		go serve(conn, conn)
	}
	os.WriteFile("/started", nil, 0o644)
	<-ended
	fmt.Fprintln(os.Stderr, "ended:", strings.Join(os.Args[1:], " "))
}

// step stands in for a command in a Dockerfile.
func step(outcome, text string) {
	fmt.Fprintln(os.Stderr, text)
	switch outcome {
	case "fail":
		os.Exit(3)
	case "hang":
		time.Sleep(time.Hour)
	}
}

func serve(in io.Reader, out io.Writer) {
	for lines := bufio.NewScanner(in); lines.Scan(); {
		command, path, _ := strings.Cut(lines.Text(), " ")
		var data []byte
		var err error
		switch command {
		case "read":
			data, err = os.ReadFile(path)
		case "write":
			err = os.WriteFile(path, []byte("written"), 0o644)
		case "rename":
			err = os.Rename(path, path+".moved")
		case "complain":
			fmt.Fprintln(os.Stderr, path)
			os.Exit(1)
		}
		if err != nil {
			data = []byte(err.Error())
		}
		fmt.Fprintf(out, "%q\n", data)
	}
}
