package signature

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/textfile"
)

const (
	tokenVariable       = "SIGSTORE_ID_TOKEN"
	gitHubURLVariable   = "ACTIONS_ID_TOKEN_REQUEST_URL"
	gitHubTokenVariable = "ACTIONS_ID_TOKEN_REQUEST_TOKEN"
)

func (k *keyless) inGitHubActions() bool {
	return k.Getenv(gitHubURLVariable) != "" && k.Getenv(gitHubTokenVariable) != ""
}

// checkIdentity finds, without the network, what would stop identityToken.
func (k *keyless) checkIdentity() error {
	switch {
	case k.Token != "" || k.Getenv(tokenVariable) != "" || k.inGitHubActions():
		return nil
	case k.Open == nil && k.Getenv("GITHUB_ACTIONS") == "true":
		return hint.With(ErrNoIdentity, "give the job the permission `id-token: write`")
	case k.Open == nil:
		return hint.With(ErrNoIdentity, "pass --identity-token, set %s, or sign with --key", tokenVariable)
	case k.service.OIDCIssuer == "":
		return errors.New("a private Fulcio is set, but no OIDC issuer to sign in at")
	}
	return nil
}

func (k *keyless) identityToken(ctx context.Context) (string, error) {
	switch {
	case k.Token != "":
		return checkToken(tokenOrFile(k.Token), "the identity token")
	case k.Getenv(tokenVariable) != "":
		return checkToken(k.Getenv(tokenVariable), tokenVariable)
	case k.inGitHubActions():
		token, err := k.gitHubToken(ctx)
		if err != nil {
			return "", fmt.Errorf("get an identity token from GitHub Actions: %w", foreignError{err})
		}
		return token, nil
	}
	token, err := k.browserToken(ctx)
	if err != nil {
		return "", fmt.Errorf("sign in at %s: %w", k.service.OIDCIssuer, foreignError{err})
	}
	return token, nil
}

// tokenOrFile drops errors because they would quote what may be a token.
func tokenOrFile(value string) string {
	if data, _, err := readSmallFile(value); err == nil {
		if text, err := textfile.Decode(data); err == nil {
			return string(text)
		}
	}
	return value
}

// checkToken explains the common mistakes. It is Fulcio that verifies a token.
func checkToken(token, source string) (string, error) {
	token = strings.TrimSpace(token)
	var claims struct {
		Expires float64 `json:"exp"`
	}
	var payload []byte
	if parts := strings.Split(token, "."); len(parts) == 3 {
		payload, _ = base64.RawURLEncoding.DecodeString(parts[1])
	}
	if json.Unmarshal(payload, &claims) != nil {
		return "", hint.With(fmt.Errorf("%s is not a JSON web token", source), "give an OIDC identity token; --identity-token also takes a file that holds one")
	}
	if expires := time.Unix(int64(claims.Expires), 0); claims.Expires != 0 && expires.Before(time.Now()) {
		return "", hint.With(fmt.Errorf("%s expired at %s", source, expires.UTC().Format(time.RFC3339)), "get a new token")
	}
	return token, nil
}

func (k *keyless) gitHubToken(ctx context.Context) (string, error) {
	address, err := url.Parse(k.Getenv(gitHubURLVariable))
	if err != nil {
		return "", err
	}
	if err := checkURL("token service", address.String()); err != nil {
		return "", err
	}
	query := address.Query()
	query.Set("audience", k.service.OIDCClientID)
	address.RawQuery = query.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+k.Getenv(gitHubTokenVariable))
	response, err := k.service.client(ctx).Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("it answered %s", response.Status)
	}
	var reply struct{ Value string }
	if err := json.NewDecoder(io.LimitReader(response.Body, maxKeySize)).Decode(&reply); err != nil {
		return "", err
	}
	return checkToken(reply.Value, "its answer")
}
