package client_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/sbx/sbx/client"
)

func Example() {
	ctx := context.Background()
	sbx := &client.Client{URL: "http://127.0.0.1:3000", Key: os.Getenv("SBX_API_KEY")}

	box, err := sbx.Create(ctx, client.NewSandbox{Name: "job", Kits: []string{"shell"}})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = sbx.Remove(ctx, box.ID, true) }()

	if err := sbx.WriteFile(ctx, box.ID, "/tmp/job.sh", []byte("uname -a")); err != nil {
		log.Print(err)
		return
	}
	code, err := sbx.Exec(ctx, box.ID, client.Command{Args: []string{"sh", "/tmp/job.sh"}, Stdout: os.Stdout})
	fmt.Println(code, err)
}
