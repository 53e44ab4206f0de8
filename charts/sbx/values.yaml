# docs/shared-daemon.md, in sbx's repository, explains these.

image:
  # Required. No image is published: build one with `make image`, and push it.
  repository: ""
  tag: latest
  # Empty leaves it to Kubernetes, which pulls `latest` at every start.
  pullPolicy: ""
  pullSecrets: []

sandboxes:
  # It must exist. Empty means the release's.
  namespace: ""

apiKey:
  # Empty has a key generated at install, and kept at upgrades.
  existingSecret: ""
  key: api-key

tls:
  # A Secret of the type kubernetes.io/tls. Empty serves plain HTTP.
  existingSecret: ""

# Names by which clients reach the daemon, beside the Service's and the certificate's.
allowedHosts: []

# As for `sbx settings set`, such as `kubernetes.volumeSize: 20g`.
settings: {}

# Files for /etc/sbx, by name: org.yaml, certificate authorities, public keys.
files: {}

policy:
  preset: deny-all
  # - {effect: allow, hosts: ["api.example.com:443"], methods: [GET], path: "/v1/**", query: ["a=b"]}
  rules: []

# - {service: anthropic, from: {name: model-keys, key: anthropic}}
# - {service: acme, domains: [api.acme.example], from: {name: acme, key: token}}
# - {env: EXAMPLE_KEY, hosts: ["*.example.com"], from: {name: example, key: token}}
# - {registry: registry.example.com, username: kits, from: {name: registry, key: password}}
# - {proxy: "http://sbx@proxy.example.com:3128", from: {name: proxy, key: password}}
secrets: []

service:
  type: ClusterIP
  port: 3000
  annotations: {}

networkPolicy:
  enabled: true
  # The namespaces whose pods, other than sandboxes, may connect. Empty means all.
  namespaceSelector: {}
  # Address ranges that may connect too. Leave out the pods' own.
  cidrs: []

persistence:
  existingClaim: ""
  storageClass: ""
  size: 20Gi

resources:
  requests:
    cpu: 250m
    memory: 512Mi

podAnnotations: {}
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
