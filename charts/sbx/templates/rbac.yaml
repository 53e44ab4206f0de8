apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "sbx.name" . }}
  {{- include "sbx.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "sbx.sandboxObjectName" . }}
  namespace: {{ include "sbx.sandboxNamespace" . | quote }}
  labels: {{- include "sbx.labels" . | nindent 4 }}
rules: {{- .Files.Get "files/rules.yaml" | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "sbx.sandboxObjectName" . }}
  namespace: {{ include "sbx.sandboxNamespace" . | quote }}
  labels: {{- include "sbx.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "sbx.sandboxObjectName" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "sbx.name" . }}
    namespace: {{ quote .Release.Namespace }}
