//go:build disable_grpc_modules

package cloud

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"os"
	"strconv"

	"cloud.google.com/go/storage"
	"gocloud.dev/blob"
	"gocloud.dev/blob/gcsblob"
	"gocloud.dev/gcp"
	"golang.org/x/oauth2"
	"google.golang.org/api/googleapi"

	"github.com/sbx/sbx/internal/bucket"
)

type google struct{}

func openGoogle(ctx context.Context, location bucket.Location, client *http.Client) (*blob.Bucket, error) {
	authorized := &gcp.HTTPClient{Client: *client}
	if location.Option("anonymous") != "true" && os.Getenv("STORAGE_EMULATOR_HOST") == "" {
		credentials, err := gcp.DefaultCredentials(context.WithValue(ctx, oauth2.HTTPClient, client))
		if err == nil {
			_, err = credentials.TokenSource.Token()
		}
		if err != nil {
			return nil, errNoCredential
		}
		authorized.Transport = &oauth2.Transport{Base: client.Transport, Source: credentials.TokenSource}
	}
	blobs, err := gcsblob.OpenBucket(ctx, authorized, location.Name(), nil)
	if service := (*storage.Client)(nil); err == nil && blobs.As(&service) {
		service.SetRetry(storage.WithMaxAttempts(attempts)) // it would never give up
	}
	return blobs, err
}

func (google) version(driver as) string {
	var attributes storage.ObjectAttrs
	if reader := (*storage.Reader)(nil); !driver(&attributes) && driver(&reader) {
		attributes.Generation = reader.Attrs.Generation
	}
	return strconv.FormatInt(attributes.Generation, 10)
}

func (google) beforeRead(driver as) error {
	if object := (**storage.ObjectHandle)(nil); driver(&object) {
		*object = (*object).ReadCompressed(true)
	}
	return nil
}

func (g google) beforeWrite(_ context.Context, driver as, only bucket.Condition) func() string {
	g.beforeDelete(driver, only)
	var writer *storage.Writer
	driver(&writer)
	return func() string { return strconv.FormatInt(writer.Attrs().Generation, 10) }
}

func (google) beforeDelete(driver as, only bucket.Condition) {
	if object := (**storage.ObjectHandle)(nil); only.Version != "" && driver(&object) {
		generation, _ := strconv.ParseInt(only.Version, 10, 64)
		*object = (*object).If(storage.Conditions{GenerationMatch: cmp.Or(generation, 1)}) // zero would be no condition
	}
}

func (google) refusal(err error) refusal {
	if errors.Is(err, storage.ErrObjectNotExist) || errors.Is(err, storage.ErrBucketNotExist) {
		return refusal{status: http.StatusNotFound}
	} else if failed, ok := errors.AsType[*googleapi.Error](err); ok {
		return refusal{status: failed.Code}
	}
	return refusal{}
}

func (google) login() string {
	return "run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS"
}
