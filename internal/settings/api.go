package settings

// The keys that say what an API key may have of this machine.
const (
	APIAllowedMounts       = "api.allowedMounts"
	APIAllowedRuntimes     = "api.allowedRuntimes"
	APIAllowPrivileged     = "api.allowPrivileged"
	APIAllowPassthrough    = "api.allowPassthrough"
	APIAllowBuilds         = "api.allowBuilds"
	APIAllowGPU            = "api.allowGPU"
	APIAllowWritableSkills = "api.allowWritableSkills"
	APIAllowPublicPorts    = "api.allowPublicPorts"
	APIAllowPrivateNetwork = "api.allowPrivateNetwork"
)

// The keys for the limits of `sbx serve`.
const (
	APIMaxRequestMB          = "api.maxRequestMB"
	APIMaxUploadMB           = "api.maxUploadMB"
	APIMaxOpenRequests       = "api.maxOpenRequests"
	APIRequestsPerSecond     = "api.requestsPerSecond"
	APIRequestBurst          = "api.requestBurst"
	APIFailedLoginsPerMinute = "api.failedLoginsPerMinute"
)

// SessionMaxLive is the key that bounds the sessions with a sandbox.
const SessionMaxLive = "session.maxLive"

func apiDefinitions() []definition {
	allow := func(key, description string) definition {
		return definition{key: key, kind: kindBool, fallback: false, description: description}
	}
	limit := func(key string, fallback, most int, description string) definition {
		return definition{key: key, kind: kindInt, fallback: fallback, check: between(1, most), description: description}
	}
	return []definition{
		{
			key: APIAllowedMounts, kind: kindList, fallback: []string{}, check: checkAbsolute,
			description: "Folders that an API key may mount, with all that is in them",
		},
		{
			key: APIAllowedRuntimes, kind: kindList, fallback: []string{},
			description: "Container runtimes that an API key may choose",
		},
		allow(APIAllowPrivileged, "Let an API key have privileged mode and an engine inside, and so this machine"),
		allow(APIAllowPassthrough, "Let an API key use kits that take your real OAuth tokens inside"),
		allow(APIAllowBuilds, "Let an API key build a kit's Dockerfile, outside the network policy"),
		allow(APIAllowGPU, "Let an API key use the engine's GPUs"),
		allow(APIAllowWritableSkills, "Let an API key's sandboxes change the shared skills"),
		allow(APIAllowPublicPorts, "Let an API key publish ports on addresses other than loopback"),
		allow(APIAllowPrivateNetwork, "Let an API key's rules and kits reach this machine and its private network"),
		limit(SessionMaxLive, 100, 100_000, "How many sessions may have a sandbox at once; archiving one frees its place"),
		limit(APIMaxRequestMB, 32, 1024, "Size in megabytes of a request to sbx serve, other than an upload"),
		limit(APIMaxUploadMB, 10<<10, 100<<20, "Size in megabytes of one upload to sbx serve"),
		limit(APIMaxOpenRequests, 4000, 1_000_000, "How many requests and streams one API key may have open"),
		limit(APIRequestsPerSecond, 500, 1_000_000, "How many requests one API key may keep making each second"),
		limit(APIRequestBurst, 5000, 1_000_000, "How many requests one API key may make at once, beyond that rate"),
		limit(APIFailedLoginsPerMinute, 30, 1_000_000, "How many requests without a good key one address may make each minute"),
	}
}
