apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "sbx.name" . }}
  {{- include "sbx.metadata" . | nindent 2 }}
data:
  {{- $data := dict "start.sh" (.Files.Get "files/start.sh") "settings.sh" (include "sbx.settings" .) "policy.sh" (include "sbx.policy" .) "credentials.yaml" (include "sbx.bindings" .) }}
  {{- range $name, $text := .Values.files }}{{ $_ := set $data (print "file." $name) $text }}{{ end }}
  {{- toYaml $data | nindent 2 }}
