package bucketmount

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"github.com/sbx/sbx/internal/bucket"
)

const maxDiffBytes = 256 << 10

// Diff returns a unified diff from what the bucket holds now to a change's
// content. It is "" unless both are small text, and is not safe for a terminal as it is.
func Diff(ctx context.Context, b *bucket.Bucket, change Change) (string, error) {
	if change.Size > maxDiffBytes || change.Kind != Deleted && change.spooled == "" {
		return "", nil
	}
	var before, after []byte
	from, to := os.DevNull, os.DevNull
	content, object, err := b.Read(ctx, change.Path)
	if err == nil {
		defer content.Close()
		if object.Size > maxDiffBytes {
			return "", nil
		}
		from = "bucket/" + change.Path
		before, err = io.ReadAll(content)
	} else if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	if err == nil && change.Kind != Deleted {
		to = "sandbox/" + change.Path
		after, err = os.ReadFile(change.spooled)
	}
	if err != nil || !isText(string(before)) || !isText(string(after)) {
		return "", err
	}
	return udiff.Unified(from, to, string(before), string(after)), nil
}

func isText(content string) bool {
	return utf8.ValidString(content) && !strings.Contains(content, "\x00")
}
