//go:build disable_grpc_modules

package cloud

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/feature/s3/transfermanager"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	"github.com/aws/smithy-go/middleware"
	"gocloud.dev/blob"
	"gocloud.dev/blob/s3blob"

	"github.com/sbx/sbx/internal/bucket"
	"github.com/sbx/sbx/internal/hint"
)

type amazon struct{}

func openAmazon(ctx context.Context, location bucket.Location, transport *http.Transport, silence time.Duration) (*blob.Bucket, error) {
	// The SDK can add AWS_CA_BUNDLE only to a client of its own type.
	client := awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) {
		t.Proxy, t.DialContext, t.TLSClientConfig = transport.Proxy, transport.DialContext, transport.TLSClientConfig.Clone()
		t.ResponseHeaderTimeout, t.DisableCompression = 2*silence, true
	})
	settings, err := config.LoadDefaultConfig(ctx, config.WithHTTPClient(client), config.WithRegion(location.Option("region")), config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, hint.With(errors.New("the AWS configuration cannot be loaded: "+line(err)), "check AWS_PROFILE and ~/.aws/config")
	}
	// R2 takes this for "auto", and servers with no regions expect it.
	settings.Region = cmp.Or(settings.Region, "us-east-1")
	if location.Option("anonymous") == "true" {
		settings.Credentials = aws.AnonymousCredentials{}
	} else if _, err := settings.Credentials.Retrieve(ctx); err != nil {
		return nil, errNoCredential
	}
	service := s3.NewFromConfig(settings, func(o *s3.Options) {
		o.HTTPClient = watched{o.HTTPClient.Do, silence}
		if endpoint := location.Endpoint(); endpoint != "" {
			o.BaseEndpoint = &endpoint
		}
		if o.BaseEndpoint != nil {
			// Many compatible servers lack Amazon's newer checksums.
			o.RequestChecksumCalculation, o.ResponseChecksumValidation = aws.RequestChecksumCalculationWhenRequired, aws.ResponseChecksumValidationWhenRequired
			o.UsePathStyle = true
		}
		if style := location.Option("use_path_style"); style != "" {
			o.UsePathStyle = style == "true"
		}
		o.APIOptions = append(o.APIOptions, func(stack *middleware.Stack) error {
			return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("sbx", followUpload), middleware.Before)
		})
	})
	return s3blob.OpenBucket(ctx, service, location.Name(), &s3blob.Options{RequestChecksumCalculation: service.Options().RequestChecksumCalculation})
}

func followUpload(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
	// The parts of a cancelled upload are paid for until it is withdrawn.
	if _, withdrawing := in.Parameters.(*s3.AbortMultipartUploadInput); withdrawing {
		ctx = context.WithoutCancel(ctx)
	}
	out, metadata, err := next.HandleInitialize(ctx, in)
	switch result := out.Result.(type) {
	case *s3.PutObjectOutput:
		noteVersion(ctx, aws.ToString(result.ETag))
	case *s3.CompleteMultipartUploadOutput:
		noteVersion(ctx, aws.ToString(result.ETag))
	}
	return out, metadata, err
}

func (amazon) version(driver as) string {
	var head s3.HeadObjectOutput
	var get s3.GetObjectOutput
	_ = driver(&head) || driver(&get)
	return aws.ToString(cmp.Or(head.ETag, get.ETag))
}

func (amazon) beforeRead(as) error { return nil }

func (amazon) beforeWrite(ctx context.Context, driver as, only bucket.Condition) func() string {
	var input *transfermanager.UploadObjectInput
	if only.Version != "" && driver(&input) {
		input.IfMatch = &only.Version
	}
	return notedVersion(ctx)
}

func (amazon) beforeDelete(driver as, only bucket.Condition) {
	var input *s3.DeleteObjectInput
	if only.Version != "" && driver(&input) {
		input.IfMatch = &only.Version
	}
}

func (amazon) refusal(err error) (answer refusal) {
	if failed, ok := errors.AsType[*awshttp.ResponseError](err); ok && failed.Response != nil && failed.Response.Response != nil {
		answer.status, answer.region = failed.HTTPStatusCode(), failed.Response.Header.Get("X-Amz-Bucket-Region")
	}
	if failed, ok := errors.AsType[smithy.APIError](err); ok {
		answer.code = failed.ErrorCode()
	}
	return answer
}

func (amazon) login() string {
	return "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE to a profile that is logged in"
}
