//go:build disable_grpc_modules

package cloud

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"os"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"
	azureobject "github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"gocloud.dev/blob"
	"gocloud.dev/blob/azureblob"

	"github.com/sbx/sbx/internal/bucket"
	"github.com/sbx/sbx/internal/hint"
)

type azure struct{}

func openAzure(ctx context.Context, location bucket.Location, client *http.Client) (*blob.Bucket, error) {
	service, err := azureContainer(ctx, location, azcore.ClientOptions{
		Transport: client, Retry: policy.RetryOptions{MaxRetries: attempts - 1}, PerCallPolicies: []policy.Policy{azure{}},
	})
	if err != nil {
		if hint.Of(err) == "" {
			err = errNoCredential
		}
		return nil, err
	}
	return azureblob.OpenBucket(ctx, service, nil)
}

// azureContainer reads gocloud's variables, whose own client fetches tokens past the proxy.
func azureContainer(ctx context.Context, location bucket.Location, common azcore.ClientOptions) (*container.Client, error) {
	options, account := &container.ClientOptions{ClientOptions: common}, location.Option("storage_account")
	if text := os.Getenv("AZURE_STORAGE_CONNECTION_STRING"); text != "" && (account == "" || strings.Contains(text+";", "AccountName="+account+";")) {
		return container.NewClientFromConnectionString(text, location.Name(), options)
	}
	where := azureblob.NewDefaultServiceURLOptions()
	where.AccountName, where.SASToken = cmp.Or(account, where.AccountName), ""
	server, err := azureblob.NewServiceURL(where)
	if err != nil {
		return nil, hint.With(errors.New("no valid storage account is named"), "add ?storage_account=NAME to the location, or set AZURE_STORAGE_ACCOUNT")
	}
	address := string(server) + "/" + location.Name()
	if key := os.Getenv("AZURE_STORAGE_KEY"); key != "" {
		credential, err := container.NewSharedKeyCredential(where.AccountName, key)
		if err != nil {
			return nil, err
		}
		return container.NewClientWithSharedKeyCredential(address, credential, options)
	}
	// A token goes only to the account that it was given with.
	if token := os.Getenv("AZURE_STORAGE_SAS_TOKEN"); token != "" && where.AccountName == os.Getenv("AZURE_STORAGE_ACCOUNT") {
		return container.NewClientWithNoCredential(address+"?"+strings.TrimPrefix(token, "?"), options)
	}
	credential, err := azidentity.NewDefaultAzureCredential(&azidentity.DefaultAzureCredentialOptions{ClientOptions: azcore.ClientOptions{Transport: common.Transport}})
	if err == nil {
		_, err = credential.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{"https://storage.azure.com/.default"}})
	}
	if err != nil {
		return nil, err
	}
	return container.NewClient(address, credential, options)
}

// Do is a step of the SDK's pipeline. An upload's last answer has its version.
func (azure) Do(request *policy.Request) (*http.Response, error) {
	response, err := request.Next()
	if err == nil {
		noteVersion(request.Raw().Context(), response.Header.Get("ETag"))
	}
	return response, err
}

func (azure) version(driver as) string {
	var properties azureobject.GetPropertiesResponse
	var content azureobject.DownloadStreamResponse
	_ = driver(&properties) || driver(&content)
	return string(*cmp.Or(properties.ETag, content.ETag, new(azcore.ETag)))
}

func (azure) beforeRead(as) error { return nil }

func ifMatch(version string) *azureobject.AccessConditions {
	return &azureobject.AccessConditions{ModifiedAccessConditions: &azureobject.ModifiedAccessConditions{IfMatch: new(azcore.ETag(version))}}
}

func (azure) beforeWrite(ctx context.Context, driver as, only bucket.Condition) func() string {
	if options := (*azblob.UploadStreamOptions)(nil); only.Version != "" && driver(&options) {
		options.AccessConditions = ifMatch(only.Version)
	}
	return notedVersion(ctx)
}

func (azure) beforeDelete(driver as, only bucket.Condition) {
	if options := (*azureobject.DeleteOptions)(nil); only.Version != "" && driver(&options) {
		options.AccessConditions = ifMatch(only.Version)
	}
}

func (azure) refusal(err error) refusal {
	if failed, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return refusal{status: failed.StatusCode, code: failed.ErrorCode}
	}
	return refusal{}
}

func (azure) login() string {
	return "run `az login`, or set AZURE_STORAGE_KEY, AZURE_STORAGE_SAS_TOKEN or AZURE_STORAGE_CONNECTION_STRING"
}
