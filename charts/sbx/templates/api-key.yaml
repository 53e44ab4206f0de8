{{- if not .Values.apiKey.existingSecret }}
{{- $stored := dig "data" dict (lookup "v1" "Secret" .Release.Namespace (include "sbx.keySecret" .)) }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "sbx.keySecret" . }}
  {{- include "sbx.metadata" . | nindent 2 }}
data:
  {{ quote .Values.apiKey.key }}: {{ get $stored .Values.apiKey.key | default (first (values $stored)) | default (randAlphaNum 43 | b64enc) | quote }}
{{- end }}
