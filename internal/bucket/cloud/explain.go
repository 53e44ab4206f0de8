//go:build disable_grpc_modules

package cloud

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"

	"github.com/sbx/sbx/internal/bucket"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/plaintext"
)

// refusal is a server's answer, without its message: that may quote the request.
type refusal struct {
	status       int
	code, region string
}

// errNoCredential replaces an SDK's reason, which may quote a file or a program's output.
var errNoCredential = errors.New("no usable credential was found")

var (
	plainWord = regexp.MustCompile(`^[\w.-]{1,64}$`)
	urlQuery  = regexp.MustCompile(`\?\S+`)
)

// explain turns an SDK's error into one line with a next step and no secret.
func (s *store) explain(err error) error {
	if err == nil || errors.Is(err, bucket.ErrChanged) || hint.Of(err) != "" {
		return err
	}
	if errors.Is(err, errNoCredential) {
		return hint.With(errNoCredential, "%s", s.login())
	}
	if answer := s.refusal(err); answer.status >= http.StatusMultipleChoices {
		return s.explainRefusal(answer)
	}
	const network = "check the endpoint, your network and the proxy settings, then try again"
	server := "the server"
	if failed, ok := errors.AsType[*url.Error](err); ok {
		if address, err := url.Parse(failed.URL); err == nil {
			server = address.Host
		}
	}
	if stall, ok := errors.AsType[stalled](err); ok {
		return hint.With(stall, network)
	} else if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return hint.With(fmt.Errorf("the certificate of %s is not trusted: %s", server, line(untrusted.Err)), "if its authority is your own, add that to the setting network.extraCAs")
	} else if failed, ok := errors.AsType[*net.OpError](err); ok {
		return hint.With(fmt.Errorf("cannot reach %s: %s", server, line(failed)), network)
	} else if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return hint.With(fmt.Errorf("the connection to %s broke off", server), network)
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return hint.With(errors.New(line(err)), network)
}

// line drops queries, where a signature may be.
func line(err error) string {
	return fmt.Sprintf("%.300s", plaintext.Line(urlQuery.ReplaceAllString(err.Error(), "")))
}

func (s *store) explainRefusal(answer refusal) error {
	code := fmt.Sprint("HTTP ", answer.status)
	if plainWord.MatchString(answer.code) {
		code = answer.code
	}
	is := func(codes ...string) bool { return slices.Contains(codes, code) }
	if !plainWord.MatchString(answer.region) {
		answer.region = ""
	}
	switch status := answer.status; {
	case status == http.StatusPreconditionFailed, is("ConditionalRequestConflict", "BlobAlreadyExists"):
		return bucket.ErrChanged
	case status == http.StatusNotFound:
		return hint.With(fmt.Errorf("the bucket %s does not exist", s.location.Name()), "check its name and the endpoint, or create it with the provider's tools")
	case is("PermanentRedirect", "AuthorizationHeaderMalformed", "IllegalLocationConstraintException", "InvalidRegionName"), status == http.StatusMovedPermanently && answer.region != "":
		return hint.With(fmt.Errorf("the bucket %s is in another region (%s)", s.location.Name(), code), "put region=%s in the location's query, or set AWS_REGION", cmp.Or(answer.region, "REGION"))
	case is("RequestTimeTooSkewed"):
		return hint.With(errors.New("this host's clock is too far from the server's"), "set the clock, then try again")
	case status == http.StatusUnauthorized, is("InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken", "AuthenticationFailed"):
		return hint.With(fmt.Errorf("the server does not accept the credential (%s)", code), "%s", s.login())
	case status == http.StatusForbidden:
		return hint.With(fmt.Errorf("the credential is wrong, or is not allowed to do this (%s)", code), "give it access to the bucket, or %s", s.login())
	}
	return hint.With(fmt.Errorf("the server refused the request (%s)", code), "check the endpoint and the provider's status, then try again")
}
