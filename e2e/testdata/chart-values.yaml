# Every value of the chart, away from its default.
image: {repository: registry.example.test/sbx, tag: "1.0", pullPolicy: IfNotPresent, pullSecrets: [pull]}
sandboxes: {namespace: SANDBOXES}
apiKey: {existingSecret: own-key, key: token}
tls: {existingSecret: certificate}
allowedHosts: [sbx.example.test]
settings:
  kubernetes.volumeSize: 20g
  api.allowGPU: true
  proxy: http://sbx@proxy.example.test:3128
  network.hosts: {db.example.test: 192.0.2.7}
files:
  org.yaml: "version: 1\n"
policy:
  preset: balanced
  rules:
    - {effect: deny, hosts: [a.example.test, b.example.test], methods: [PUT, POST], path: "/**", query: [debug=1]}
secrets:
  - {service: acme, domains: [api.acme.test], from: {name: keys, key: acme}}
  - {env: EXAMPLE_KEY, hosts: ["*.example.test"], placeholder: "example-key-{rand}", from: {name: keys, key: example}}
  - {registry: registry.example.test, username: kits, from: {name: logins, key: registry}}
  - {proxy: "http://sbx@proxy.example.test:3128", from: {name: logins, key: proxy}}
service: {type: ClusterIP, port: 443, annotations: {example.test/note: "1"}}
networkPolicy:
  namespaceSelector: {matchLabels: {team: agents}}
  cidrs: [192.0.2.0/24]
persistence: {existingClaim: own-claim, storageClass: fast, size: 5Gi}
resources: {limits: {memory: 2Gi}}
podAnnotations: {example.test/note: "2"}
nodeSelector: {pool: tools}
tolerations: [{key: tools, operator: Exists}]
