package settings

// dockerDefinitions are the keys of Docker's sbx that have no meaning here.
// They are accepted so that scripts written for it keep running.
func dockerDefinitions() []definition {
	const noProxy = "sbx does not route traffic by this setting"
	all := []definition{
		{key: "proxy.sshDirect", kind: kindBool, fallback: false, unenforced: noProxy},
		{key: "platform.images.registryMirror", kind: kindString, fallback: "", unenforced: "images are pulled from the registry that they name"},
		{key: "platform.images.useDHI", kind: kindBool, fallback: false, unenforced: "hardened images are not selected"},
		{key: "model.providers", kind: kindJSON, fallback: []any{}},
		{key: "egress.stalledConnectionTimeoutSeconds", kind: kindInt, fallback: 30},
		{key: "telemetry.disabled", kind: kindBool, fallback: false, variable: "SBX_NO_TELEMETRY"},
		{key: "diagnostics.autoUploadErrorCooldownInDays", kind: kindInt, fallback: 1},
	}
	add := func(like definition, keys ...string) {
		for _, like.key = range keys {
			all = append(all, like)
		}
	}
	add(definition{kind: kindString, fallback: ""},
		"feature.*", "diagnostics.autoUpload")
	add(definition{kind: kindBool, fallback: true},
		"tls.postQuantumKeyExchange", "sandbox.fuse", "model.server.enabled")
	add(definition{kind: kindBool, fallback: false},
		"tls.allowNegativeSerial",
		"platform.allowExperimentalFeatures", "clone.legacyTcpRemote",
		"clipboard.imagePaste", "clipboard.textCopy", "claude.remoteControl", "claude.chrome",
		"mcp.forceLocalGateway", "mcp.useServerNamePrefixes")
	for i := range all {
		d := &all[i]
		d.inert = true
		d.description, d.caveat = "No effect here", "has no effect here; it is accepted for scripts written for Docker's sbx"
		if d.unenforced != "" {
			d.description, d.caveat = "NOT enforced: "+d.unenforced, "is NOT enforced: "+d.unenforced
		}
	}
	return all
}
