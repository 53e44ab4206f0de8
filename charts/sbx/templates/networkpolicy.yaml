{{- if .Values.networkPolicy.enabled }}
# The daemon reaches sandboxes through the API server, so none needs to reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "sbx.name" . }}
  {{- include "sbx.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "sbx.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: api
      from:
        - namespaceSelector: {{ .Values.networkPolicy.namespaceSelector | default dict | toJson }}
          podSelector:
            matchExpressions:
              - {key: sbx.sandbox, operator: DoesNotExist}
        {{- range .Values.networkPolicy.cidrs }}
        - ipBlock: {cidr: {{ quote . }}}
        {{- end }}
{{- end }}
