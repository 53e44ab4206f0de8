package remote

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"strings"

	"github.com/sbx/sbx/internal/bucket"
	"github.com/sbx/sbx/internal/snapshot"
)

const parcelFolder, parcelSuffix = "snapshots/", ".json"

// InBucket is a [Place] in a bucket or a folder.
type InBucket struct{ *bucket.Bucket }

// Names lists the snapshots.
func (b InBucket) Names(ctx context.Context) (names []string, err error) {
	for object, err := range b.List(ctx, parcelFolder) {
		if err != nil {
			return nil, err
		}
		if name, found := strings.CutSuffix(strings.TrimPrefix(object.Key, parcelFolder), parcelSuffix); found && snapshot.CheckName(name) == nil {
			names = append(names, name)
		}
	}
	return names, nil
}

// Parcel reads one snapshot's parcel.
func (b InBucket) Parcel(ctx context.Context, name string) (Parcel, error) {
	content, _, err := b.Read(ctx, parcelFolder+name+parcelSuffix)
	if err != nil {
		return Parcel{}, err
	}
	defer content.Close()
	text, err := io.ReadAll(io.LimitReader(content, maxParcel))
	if err != nil {
		return Parcel{}, err
	}
	return parseParcel(text)
}

// SetParcel writes one snapshot's parcel.
func (b InBucket) SetParcel(ctx context.Context, name string, parcel Parcel) error {
	text, err := json.Marshal(parcel)
	if err == nil {
		_, err = b.Write(ctx, parcelFolder+name+parcelSuffix, bytes.NewReader(text), bucket.Condition{})
	}
	return err
}

func blobKey(blob Blob) string { return "blobs/" + blob.Digest.Encoded() }

// Has reports whether a blob is there, at its full size.
func (b InBucket) Has(ctx context.Context, blob Blob) (bool, error) {
	object, err := b.Stat(ctx, blobKey(blob))
	if isMissing(err) {
		return false, nil
	}
	return object.Size == blob.Size, err
}

// Open reads a blob.
func (b InBucket) Open(ctx context.Context, blob Blob) (io.ReadCloser, error) {
	content, _, err := b.Read(ctx, blobKey(blob))
	return content, err
}

// Put writes a blob.
func (b InBucket) Put(ctx context.Context, blob Blob, content []byte) error {
	_, err := b.Write(ctx, blobKey(blob), bytes.NewReader(content), bucket.Condition{})
	return err
}
