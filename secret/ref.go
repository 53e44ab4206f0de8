package secret

import (
	"errors"
	"slices"
	"strings"
	"unicode"

	"github.com/sbx/sbx/internal/hint"
)

const (
	opScheme   = "op://"
	awsProgram = "aws"
)

// refArguments returns the command line that reads a reference. The error does
// not repeat it, since it may be the key itself.
func refArguments(ref string) ([]string, error) {
	path, isOp := strings.CutPrefix(ref, opScheme)
	arn := strings.SplitN(ref, ":", 6) // arn, partition, service, region, account, resource
	isARN := len(arn) == 6 && arn[0] == "arn" && isWord(arn[3])
	switch {
	case strings.ContainsFunc(ref, unicode.IsControl):
	case isOp && strings.Count(path, "/") >= 2 && !slices.Contains(strings.Split(path, "/"), ""):
		return []string{"op", "read", "--no-newline", ref}, nil
	case isARN && arn[2] == "secretsmanager" && strings.HasPrefix(arn[5], "secret:"):
		return []string{awsProgram, "secretsmanager", "get-secret-value", "--secret-id", ref, "--region", arn[3], "--query", "SecretString", "--output", "text"}, nil
	case isARN && arn[2] == "ssm" && strings.HasPrefix(arn[5], "parameter/"):
		return []string{awsProgram, "ssm", "get-parameter", "--name", ref, "--with-decryption", "--region", arn[3], "--query", "Parameter.Value", "--output", "text"}, nil
	}
	return nil, hint.With(errors.New("the reference names nothing in 1Password, AWS Secrets Manager or AWS Systems Manager"),
		"write op://VAULT/ITEM/FIELD or arn:aws:secretsmanager:REGION:ACCOUNT:secret:NAME, or use --command")
}

// Relevant picks from a list of NAME=value the variables that the source's
// program needs to find its files, its session and the network.
func (s Source) Relevant(environ []string) []string {
	// A name that ends in an underscore is a prefix.
	wanted := strings.Fields(`PATH HOME USER LOGNAME LANG LC_ALL TMPDIR XDG_CONFIG_HOME XDG_DATA_HOME XDG_CACHE_HOME XDG_STATE_HOME
		XDG_RUNTIME_DIR DBUS_SESSION_BUS_ADDRESS DISPLAY WAYLAND_DISPLAY SSL_CERT_FILE SSL_CERT_DIR
		HTTP_PROXY HTTPS_PROXY NO_PROXY http_proxy https_proxy no_proxy`)
	switch {
	case strings.HasPrefix(s.Ref, opScheme):
		wanted = append(wanted, "OP_")
	case s.Ref != "":
		wanted = append(wanted, "AWS_")
	default:
		wanted = append(wanted, strings.Fields(`OP_ AWS_ VAULT_ CLOUDSDK_ PASSWORD_STORE_ AZURE_CONFIG_DIR BW_SESSION GH_CONFIG_DIR GH_HOST
			GNUPGHOME GOOGLE_APPLICATION_CREDENTIALS KUBECONFIG SSH_AUTH_SOCK`)...)
	}
	return slices.DeleteFunc(slices.Clone(environ), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return !slices.ContainsFunc(wanted, func(w string) bool { return name == w || strings.HasSuffix(w, "_") && strings.HasPrefix(name, w) })
	})
}
