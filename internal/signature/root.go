package signature

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/tuf"
	"github.com/theupdateframework/go-tuf/v2/metadata/fetcher"

	"github.com/sbx/sbx/internal/atomicfile"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/textfile"
)

const (
	rootFile = "trusted_root.json"
	// A cached root is used without asking for rootFreshFor, and while it cannot
	// be renewed for rootUsableFor. After that, whoever blocks the renewal could
	// hide a revoked key, so only an explicit Offline still accepts it.
	rootFreshFor  = 24 * time.Hour
	rootUsableFor = 30 * 24 * time.Hour
)

// CheckTrustedRoot reports whether data can be a Service's TrustedRoot.
func CheckTrustedRoot(data []byte) error {
	_, err := parseRoot(data)
	return err
}

func parseRoot(data []byte) (*root.TrustedRoot, error) {
	var trusted *root.TrustedRoot
	text, err := textfile.Decode(data)
	if err == nil {
		trusted, err = root.NewTrustedRootFromJSON(text)
	}
	if err != nil {
		return nil, hint.With(fmt.Errorf("the Sigstore trusted root is not valid: %w", foreignError{err}),
			"use the service's trusted_root.json, or make one with: cosign trusted-root create")
	}
	return trusted, nil
}

func (s Service) trustedRoot(ctx context.Context) (*root.TrustedRoot, error) {
	if len(s.TrustedRoot) > 0 {
		return parseRoot(s.TrustedRoot)
	}
	cached, age := s.cachedRoot()
	switch {
	case cached != nil && (s.Offline || age < rootFreshFor):
		return cached, nil
	case s.Offline:
		return nil, hint.With(fmt.Errorf("%w: the public one has not been downloaded yet", ErrNoTrustedRoot), "run the command once without --offline")
	}
	fetched, err := s.fetchRoot(ctx)
	switch {
	case err == nil:
		return fetched, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case cached != nil && age < rootUsableFor:
		return cached, nil
	}
	return nil, fmt.Errorf("%w: download the public one: %w", ErrNoTrustedRoot, foreignError{err})
}

// cachedRoot returns nil if there is no sound copy.
func (s Service) cachedRoot() (*root.TrustedRoot, time.Duration) {
	if s.CacheDir == "" {
		return nil, 0
	}
	path := filepath.Join(s.CacheDir, rootFile)
	info, err := os.Stat(path)
	if err != nil {
		return nil, 0
	}
	trusted, err := root.NewTrustedRootFromPath(path)
	if err != nil {
		return nil, 0
	}
	return trusted, time.Since(info.ModTime()).Abs()
}

func (s Service) fetchRoot(ctx context.Context) (*root.TrustedRoot, error) {
	download := fetcher.NewDefaultFetcher()
	download.SetHTTPClient(s.client(ctx))
	options := tuf.DefaultOptions().WithFetcher(download)
	if s.tufRoot != nil {
		options.Root = s.tufRoot
	}
	path := filepath.Join(s.CacheDir, rootFile)
	if s.CacheDir == "" {
		options.DisableLocalCache = true
	} else {
		options.CachePath = filepath.Join(s.CacheDir, "tuf")
		unlock, err := atomicfile.Lock(path)
		if err != nil {
			return nil, err
		}
		defer unlock()
	}
	client, err := tuf.New(options)
	if err != nil {
		return nil, err
	}
	data, err := client.GetTarget(rootFile)
	if err != nil {
		return nil, err
	}
	trusted, err := root.NewTrustedRootFromJSON(data)
	if err != nil || s.CacheDir == "" {
		return trusted, err
	}
	return trusted, atomicfile.Write(path, data, 0o600)
}
