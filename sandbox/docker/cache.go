package docker

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const cachePrefix = "sbx-cache/"

// CacheRepository is where this home's install cache has its tags.
func (b *Backend) CacheRepository() string {
	sum := sha256.Sum256([]byte(b.options.HomeID))
	return fmt.Sprintf("%s%x", cachePrefix, sum[:8])
}

// TagCached gives an image a tag in the [Backend.CacheRepository]. If sandboxID
// is not empty, that sandbox gives up its snapshots, whether or not tagging works.
func (b *Backend) TagCached(ctx context.Context, imageID, tag, sandboxID string) error {
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	err := b.explain("name the cached install", b.client.ImageTag(ctx, imageID, b.CacheRepository()+":"+tag))
	if sandboxID != "" {
		err = errors.Join(err, b.removeSnapshots(ctx, sandboxID, ""))
	}
	return err
}

// isCached tells an entry from the snapshot that it once was, whose labels it keeps.
func isCached(tags []string) bool {
	return slices.ContainsFunc(tags, func(tag string) bool { return strings.HasPrefix(tag, cachePrefix) })
}
