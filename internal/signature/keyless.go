package signature

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"sync"
	"time"

	openapi "github.com/go-openapi/runtime/client"
	"github.com/go-openapi/strfmt"
	"github.com/sigstore/rekor/pkg/generated/client/entries"
	"github.com/sigstore/sigstore-go/pkg/sign"
)

// Keyless says how to prove an identity. The first of these that is there is
// used: Token, SIGSTORE_ID_TOKEN, GitHub Actions' token service, the browser.
type Keyless struct {
	// Token is an OIDC identity token, or the path of a file that holds one.
	Token string
	// Getenv is os.Getenv if nil.
	Getenv func(string) string
	// Open shows the user the sign-in page. Nil means that nobody can be asked.
	Open func(url string) error
	// SkipTransparencyLog leaves a signed timestamp as the only proof of time.
	SkipTransparencyLog bool
}

type keyless struct {
	Keyless
	service Service

	mu          sync.Mutex
	certificate *x509.Certificate
}

// NewKeylessSigner checks its arguments without using the network. The first
// signature gets a certificate, which later ones share until it expires. Each
// bundle is verified against the trusted root before it is returned.
func NewKeylessSigner(service Service, how Keyless) (*Signer, error) {
	service, err := service.forSigning(!how.SkipTransparencyLog)
	if err != nil {
		return nil, err
	}
	if how.Getenv == nil {
		how.Getenv = os.Getenv
	}
	source := &keyless{Keyless: how, service: service}
	if err := source.checkIdentity(); err != nil {
		return nil, err
	}
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	key, err := plainKey(private)
	if err != nil {
		return nil, err
	}
	return &Signer{key: key, keyless: source}, nil
}

func (k *keyless) bundleOptions(ctx context.Context, pair keypair) (sign.BundleOptions, error) {
	options := sign.BundleOptions{Context: ctx}
	var err error
	if options.TrustedRoot, err = k.service.trustedRoot(ctx); err != nil {
		return options, err
	}
	if options.CertificateProvider, err = k.certify(ctx, pair); err != nil {
		return options, err
	}
	client := k.service.client(ctx)
	if k.service.TimestampURL != "" {
		options.TimestampAuthorities = []*sign.TimestampAuthority{sign.NewTimestampAuthority(
			&sign.TimestampAuthorityOptions{URL: k.service.TimestampURL, Retries: 1, Transport: client.Transport})}
	}
	if !k.SkipTransparencyLog {
		log, err := newRekorClient(k.service.RekorURL, client)
		if err != nil {
			return options, err
		}
		options.TransparencyLogs = []sign.Transparency{sign.NewRekor(&sign.RekorOptions{Client: log})}
	}
	return options, nil
}

func (k *keyless) certify(ctx context.Context, pair keypair) (issued, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.certificate != nil && time.Until(k.certificate.NotAfter) > time.Minute {
		return k.certificate.Raw, nil
	}
	token, err := k.identityToken(ctx)
	if err != nil {
		return nil, err
	}
	fulcio := sign.NewFulcio(&sign.FulcioOptions{BaseURL: k.service.FulcioURL, Retries: 1, Transport: k.service.client(ctx).Transport})
	der, err := fulcio.GetCertificate(ctx, pair, &sign.CertificateProviderOptions{IDToken: token})
	if err == nil {
		k.certificate, err = x509.ParseCertificate(der)
	}
	if err != nil {
		return nil, fmt.Errorf("get a signing certificate from %s: %w", k.service.FulcioURL, foreignError{err})
	}
	return der, nil
}

// issued is a certificate in DER, and a provider of just that one.
type issued []byte

func (c issued) GetCertificate(context.Context, sign.Keypair, *sign.CertificateProviderOptions) ([]byte, error) {
	return c, nil
}

// rekorClient replaces sigstore-go's own, which cannot be given a transport.
type rekorClient struct {
	entries.ClientService
	address string
}

func newRekorClient(address string, client *http.Client) (rekorClient, error) {
	parsed, err := url.Parse(address)
	if err != nil {
		return rekorClient{}, err
	}
	transport := openapi.NewWithClient(parsed.Host, parsed.Path, []string{parsed.Scheme}, client)
	return rekorClient{entries.New(transport, strfmt.Default), address}, nil
}

// CreateLogEntry refuses partial replies, on which sigstore-go would panic.
func (c rekorClient) CreateLogEntry(params *entries.CreateLogEntryParams, options ...entries.ClientOption) (*entries.CreateLogEntryCreated, error) {
	created, err := c.ClientService.CreateLogEntry(params, options...)
	if err == nil {
		entry := created.Payload[created.ETag]
		if entry.Verification == nil || entry.Verification.InclusionProof == nil {
			err = errors.New("the reply has no inclusion proof")
		} else {
			err = entry.Validate(strfmt.Default)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("add to the transparency log at %s: %w", c.address, err)
	}
	return created, nil
}
