package protocol

const (
	// InitForEngine replaces "init" for a privileged sandbox with a Docker
	// engine inside. The guest then keeps its capabilities, and serves that
	// engine's containers too.
	InitForEngine = "init-for-engine"
	// RuntimePath is a link to BinaryPath, which under that name is runc for
	// containers that trust the sandbox's CAs.
	RuntimePath = "/usr/local/libexec/sbx-runc"
	// OwnAddress is the sandbox's, beside 127.0.0.1.
	OwnAddress = "198.18.0.1"
)

// TrustVariables returns NAME=value entries that point clients at a bundle of
// CAs. Most replace a client's roots, so the bundle must be whole.
func TrustVariables(bundle string) (entries []string) {
	for _, name := range []string{
		"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "PIP_CERT", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO",
		"CARGO_HTTP_CAINFO", "DENO_CERT", "AWS_CA_BUNDLE", "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
		"HTTPLIB2_CA_CERTS", "CONDA_SSL_VERIFY", "NIX_SSL_CERT_FILE", "HEX_CACERTS_PATH", "COMPOSER_CAFILE",
	} {
		entries = append(entries, name+"="+bundle)
	}
	return entries
}
