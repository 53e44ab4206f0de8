package home

// APIKeysFile holds the hashes of the keys that `sbx serve` accepts.
func (h Home) APIKeysFile() string { return h.path("api-keys.json") }

// APIPortsFolder names the ports on which `sbx serve` listens.
func (h Home) APIPortsFolder() string { return h.path("api-ports") }
