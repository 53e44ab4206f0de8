package daemon

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/sbx/sbx/internal/api"
)

// askAboutBucket returns once the write is allowed or denied. The client does the writing.
func (d *daemon) askAboutBucket(r *http.Request, write api.BucketWrite) (api.BucketVerdict, error) {
	e, path, err := d.findBucket(r)
	if err != nil {
		return api.BucketVerdict{}, err
	}
	buckets := e.snapshot().Buckets
	source := buckets[slices.IndexFunc(buckets, func(b api.Bucket) bool { return b.Path == path })].Source
	return api.BucketVerdict{Allowed: d.ask(r.Context(), e, api.Approval{
		Kind: api.ApprovalBucket, Subject: source, Title: fmt.Sprintf("Change %d of the files in %s", write.Changes, source), Detail: write.Detail,
	})}, nil
}
