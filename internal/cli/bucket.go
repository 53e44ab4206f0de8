package cli

import (
	"context"
	"os"

	"github.com/sbx/sbx/internal/bucket"
	"github.com/sbx/sbx/internal/home"
)

// openBucket uses this command's own cloud credentials, which the daemon never has.
func (a *app) openBucket(ctx context.Context, location string, create bool) (*bucket.Bucket, error) {
	parsed, err := bucket.Parse(location)
	if err != nil {
		return nil, err
	}
	h, err := home.Locate(os.Getenv)
	if err == nil {
		err = h.Ensure()
	}
	if err != nil {
		return nil, err
	}
	return bucket.Open(ctx, parsed, bucket.Options{CacheFolder: h.CacheFolder(), Create: create, Notice: func(text string) { a.note("%s", text) }})
}
