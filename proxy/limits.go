package proxy

import "time"

// Limits for each sandbox.
const (
	maxConnections = 1024
	maxFlows       = 4096 // tunnels and requests under way
	maxTurnedAway  = 64   // connections past the limit that are told so at once
	maxHeaderBytes = 256 << 10
	maxPools       = 256 // pools of kept-alive connections
	maxIdlePerPool = 32
	maxAddresses   = 16   // of one name
	maxUnresolved  = 1024 // names left to the upstream proxy

	// maxBulkDownloads get large buffers at once. Any more are only slower.
	maxBulkDownloads = 8

	// Secrets that stay scrubbed, besides those of the request at hand.
	maxSecrets           = 128
	maxSecretsPerService = 16
	// Basic tokens that one request has the proxy encode anew, and their size.
	maxScrubbedTokens = 4
	maxScrubbedToken  = 4 << 10
)

// Timeouts. None bounds a transfer that is making progress.
const (
	idleTimeout      = 30 * time.Minute // no byte in either direction
	keepAliveTimeout = 5 * time.Minute  // between a client's requests
	poolTimeout      = 90 * time.Second // between requests to a host
	headerTimeout    = 30 * time.Second
	handshakeTimeout = 30 * time.Second
	resolveTimeout   = 15 * time.Second
	dialTimeout      = 30 * time.Second
	continueTimeout  = time.Second // for a host's "100 Continue"

	// proxiedResolveTimeout is how long DNS gets before a name is left to the upstream proxy.
	proxiedResolveTimeout = time.Second
	// closeGrace is how long a closing gateway waits for requests of sbx's own.
	closeGrace = 30 * time.Second
	// lookupLifetime is how long one client connection reuses a DNS answer.
	lookupLifetime = 30 * time.Second
	// dialStagger is the head start of each address over the next (RFC 8305).
	dialStagger = 250 * time.Millisecond
	// speakFirstWait is how long a client of a host with a credential may be
	// silent before the host is dialled, in case the host speaks first.
	speakFirstWait = 250 * time.Millisecond
	// A refused client gets this long to begin TLS or HTTP and read why.
	// Away from the web's ports it may be waiting for a greeting instead.
	refusalWait    = 2 * time.Second
	webRefusalWait = 10 * time.Second
)

const (
	bufferSize    = 32 << 10
	maxLeaves     = 1024
	maxLoggedText = 2 << 10
)
