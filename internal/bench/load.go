package main

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// loadCommand makes this program the HTTP client. It takes its proxy and its
// CA from the environment, as programs in a sandbox do.
const loadCommand = "load"

type loadResult struct {
	Requests int64
	Seconds  float64
}

func runLoad(args []string) error {
	flags := flag.NewFlagSet(loadCommand, flag.ContinueOnError)
	url := flags.String("url", "", "what to get")
	size := flags.Int("size", 0, "the bytes that each reply must have")
	clients := flags.Int("clients", 1, "how many clients work at once")
	duration := flags.Duration("for", 0, "how long to go on after each client's first request")
	reconnect := flags.Bool("reconnect", false, "use a new connection for each request")
	if err := flags.Parse(args); err != nil {
		return err
	}
	var requests atomic.Int64
	var running sync.WaitGroup
	failures := make([]error, *clients)
	began := time.Now()
	for client := range *clients {
		running.Go(func() {
			// HTTP/1.1 and one key exchange, so that both proxies do the same work.
			transport := &http.Transport{
				Proxy: http.ProxyFromEnvironment, DisableCompression: true, ResponseHeaderTimeout: time.Minute,
				TLSClientConfig: &tls.Config{CurvePreferences: []tls.CurveID{tls.X25519}},
			}
			buffer := make([]byte, 64<<10)
			for more := true; more && failures[client] == nil; more = time.Since(began) < *duration {
				failures[client] = fetch(transport, *url, *size, buffer)
				requests.Add(1)
				if *reconnect {
					transport.CloseIdleConnections()
				}
			}
		})
	}
	running.Wait()
	if err := errors.Join(failures...); err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(loadResult{requests.Load(), time.Since(began).Seconds()})
}

func fetch(transport *http.Transport, url string, size int, buffer []byte) error {
	client := http.Client{Transport: transport}
	response, err := client.Get(url)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var received counter
	if _, err := io.CopyBuffer(&received, response.Body, buffer); err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK || int(received) != size {
		return fmt.Errorf("got %s with %d bytes, not 200 with %d", response.Status, received, size)
	}
	return nil
}
