package spec_test

import "testing"

func TestV1Folds(t *testing.T) {
	const (
		endpoint = "tokenEndpoint: {host: login.test, path: /t}"
		bearer   = "header: Authorization, format: Bearer %s"
	)
	for _, c := range []struct{ name, kind, v1, v2 string }{
		{
			"unchanged keys", "sandbox",
			"version: 1.0\ndisplayName: K\nsourceURL: u\nlicenses: [MIT]\nlocked: [sandbox.image]\nsecurity: {privileged: true}\nextends: shell\nmixins: [./m]",
			"version: 1.0\ndisplayName: K\nsourceURL: u\nlicenses: [MIT]\nlocked: [sandbox.image]\nsecurity: {privileged: true}\nextends: shell\nmixins: [./m]",
		},
		{
			"the agent block", "sandbox",
			"agent: {image: i, build: {target: t}, aiFilename: A.md, entrypoint: {run: [r], args: [a], ttyArgs: []}, resources: {cpu: 1.5, memoryMB: 512, gpu: all}}",
			"sandbox: {image: i, build: {target: t}, entrypoint: [r], command: {default: [a], interactive: []}, resources: {cpu: 1.5, memory: 512m, gpu: all}}\nagentInstructions: {filename: A.md}",
		},
		{"sandbox wins", "sandbox", "sandbox: {image: s, resources: {memoryMB: 0}}\nagent: {image: a, aiFilename: A.md}", "sandbox: {image: s}"},
		{"memory", "mixin", "memory: m", "agentInstructions: {content: m}"},
		{"agentContext wins", "mixin", "agentContext: c\nmemory: m", "agentInstructions: {content: c}"},
		{"a mixin's extends", "mixin", "requires: {agent: claude}\nextends: claude", "requires: {agent: claude}"},
		{"no placeholders", "mixin", "description: ${{ kit.args.a }} $${{", "description: $${{ kit.args.a }} $$${{"},
		{
			"commands", "mixin",
			"commands: {install: [{command: i, user: root}], startup: [{command: [s], background: true}], initFiles: [{path: /f, mode: 0600}]}",
			"setup: {install: [{command: i, user: root}], startup: [{command: [s], background: true}], files: [{path: /f, mode: 0600}]}",
		},
		{
			"both forms of rules and ports", "mixin",
			"network: {allowedDomains: [a], deniedDomains: [b], publishedPorts: [{container: 1}]}\ncaps: {network: {allow: [c], deny: [d]}}\npublishedPorts: [{container: 2}]",
			"permissions: {network: {allow: [a, c], deny: [b, d]}}\nports: [{container: 1}, {container: 2}]",
		},
		{"volume maps", "mixin", "volumes: {/c: 1g, /a: ''}\ntmpfs: {/b: 2m}", "volumes: [{path: /a}, {path: /b, type: tmpfs, size: 2m}, {path: /c, size: 1g}]"},
		{"a volume list", "mixin", "tmpfs: {/a: 2m}\nvolumes: [{path: /z}]", "volumes: [{path: /z}, {path: /a, type: tmpfs, size: 2m}]"},
		{
			"dropped keys", "sandbox",
			"settings: {containerSettings: {a: true}}\nkitDir: d\npersistence: p\nnetwork:\nagent: {image: i, persistence: p, entrypoint: {pipeMode: m}}",
			"sandbox: {image: i}",
		},
		{
			"sources", "mixin",
			"credentials: {sources: {b: {env: [B, B2], required: true, priority: file-first}, a: {file: {path: p, parser: x}}}}\nenvironment: {proxyManaged: [B2]}",
			"credentials: [{service: a}, {service: b, required: true, apiKey: {name: B, proxyManaged: true}}]",
		},
		{
			"service domains", "mixin",
			"network: {serviceDomains: {z.test: a, y.test: a}, serviceAuth: {a: {headerName: H}, unused: {headerName: U}}}",
			"credentials: [{service: a, apiKey: {inject: [{domain: y.test, header: H, format: '%s'}, {domain: z.test, header: H, format: '%s'}]}}]",
		},
		{
			"derived services", "mixin",
			"environment: {proxyManaged: [GITHUB_TOKEN, MY_A_API_KEY, B_KEY_TOKEN, C_KEY, D_SECRET, E]}",
			`credentials:
- {service: b_key, apiKey: {name: B_KEY_TOKEN, proxyManaged: true}}
- {service: c, apiKey: {name: C_KEY, proxyManaged: true}}
- {service: d, apiKey: {name: D_SECRET, proxyManaged: true}}
- {service: e, apiKey: {name: E, proxyManaged: true}}
- {service: github, apiKey: {name: GITHUB_TOKEN, proxyManaged: true}}
- {service: my_a, apiKey: {name: MY_A_API_KEY, proxyManaged: true}}`,
		},
		{
			"short forms", "mixin",
			"secrets: [GH_TOKEN]\negress: {a: anthropic, g: github, o: google, p: openai, q: own}\nnetwork: {serviceAuth: {own: {headerName: H}}}",
			`credentials:
- {service: anthropic, apiKey: {inject: [{domain: a, header: x-api-key, format: '%s'}]}}
- {service: github, required: true, apiKey: {name: GH_TOKEN, inject: [{domain: g, header: Authorization, format: token %s}]}}
- {service: google, apiKey: {inject: [{domain: o, header: x-goog-api-key, format: '%s'}]}}
- {service: openai, apiKey: {inject: [{domain: p, ` + bearer + `}]}}
- {service: own, apiKey: {inject: [{domain: q, header: H, format: '%s'}]}}`,
		},
		{
			"a list entry wins", "mixin",
			"credentials: [{service: z, apiKey: {name: Z}}]\negress: {z.test: z, a.test: a}\noauth: {service: z, passthroughResponse: true, " + endpoint + "}",
			"credentials: [{service: a, apiKey: {inject: [{domain: a.test, " + bearer + "}]}}, {service: z, apiKey: {name: Z}, oauth: {passthrough: true, " + endpoint + "}}]",
		},
		{
			"OAuth alone gets resource hosts", "mixin",
			"network: {serviceDomains: {login.test: a, api.test: a}}\noauth: {service: a, sentinels: {accessToken: x, refreshToken: y}, skipIfEnv: [A], " + endpoint + "}",
			"credentials: [{service: a, oauth: {resourceHosts: [api.test], sentinels: {accessToken: x, refreshToken: y}, skipIfEnv: [A], " + endpoint + "}}]",
		},
		{
			"OAuth beside a key", "mixin",
			"egress: {api.test: a}\noauth: {service: a, passthroughResponse: true, credentialFile: {path: p, structure: {n: 1.0, l: [null, true]}}, " + endpoint + "}",
			"credentials: [{service: a, apiKey: {inject: [{domain: api.test, " + bearer + "}]}, oauth: {passthrough: true, credentialFile: {path: p, structure: {n: 1.0, l: [null, true]}}, " + endpoint + "}}]",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			identity := "\nname: k\nkind: " + c.kind + "\n"
			text := "schemaVersion: 1" + identity + c.v1
			got := mustParse(t, text, nil)
			if diff := diffSpecs(got, mustParse(t, "schemaVersion: 2"+identity+c.v2, nil)); diff != "" || !got.FromV1() {
				t.Errorf("(-got +want):\n%s", diff)
			}
			checkMigration(t, []byte(text), got)
			checkMarshal(t, got)
		})
	}
}

func TestV1MixinKeepsExtends(t *testing.T) {
	s := mustParse(t, v1Header+"extends: claude\ncommands:\n  initFiles: [{path: /f}]", nil)
	if at := s.Problem("setup.files[0].path", "x"); s.Extends != "claude" || at.Line != 6 || at.Column != 16 {
		t.Errorf("%+v, %v", s, at)
	}
}
