// Command fetch saves a URL's body in a file. It is all that the image with no libc holds.
package main

import (
	"io"
	"log"
	"net/http"
	"os"
)

func main() {
	response, err := http.Get(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		log.Fatalf("%s: %v", response.Status, err)
	}
	if err := os.WriteFile(os.Args[2], body, 0o644); err != nil {
		log.Fatal(err)
	}
}
