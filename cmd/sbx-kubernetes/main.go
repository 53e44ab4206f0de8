// Command sbx-kubernetes reaches clusters for sbx's daemon, which carries and
// starts it. It listens on descriptor 3, and ends when its standard input does.
package main

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"github.com/sbx/sbx/internal/kubehelper"
	"github.com/sbx/sbx/internal/kubehelper/clusters"
)

func main() {
	inherited := os.NewFile(3, "listener")
	listener, err := net.FileListener(inherited)
	if err != nil || len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "sbx-kubernetes is started by sbx, not by hand")
		os.Exit(2)
	}
	_ = inherited.Close()
	// client-go would log each retry, without end. What matters comes back as an error.
	klog.SetLogger(logr.Discard())
	// Ctrl-C reaches a daemon in the foreground too, and that decides.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	go kubehelper.Serve(listener, (&clusters.Pool{HomeID: os.Args[1]}).Open)
	_, _ = io.Copy(io.Discard, os.Stdin)
}
