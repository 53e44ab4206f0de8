{{/* The name of most objects. A Service's must begin with a letter and have no dot. */}}
{{- define "sbx.name" -}}
{{- ternary .Release.Name (print "sbx-" .Release.Name) (hasPrefix "sbx" .Release.Name) | replace "." "-" -}}
{{- end -}}

{{- define "sbx.sandboxNamespace" -}}
{{- .Values.sandboxes.namespace | default .Release.Namespace -}}
{{- end -}}

{{/* For objects beside the sandboxes, where releases of one name from several namespaces may meet. */}}
{{- define "sbx.sandboxObjectName" -}}
{{- include "sbx.name" . }}.{{ .Release.Namespace -}}
{{- end -}}

{{- define "sbx.keySecret" -}}
{{- .Values.apiKey.existingSecret | default (print (include "sbx.name" .) "-api-key") -}}
{{- end -}}

{{- define "sbx.selector" -}}
app.kubernetes.io/name: sbx
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end -}}

{{- define "sbx.labels" -}}
{{ include "sbx.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ print .Chart.Name "-" .Chart.Version | replace "+" "_" }}
{{- end -}}

{{- define "sbx.metadata" -}}
namespace: {{ quote .Release.Namespace }}
labels: {{- include "sbx.labels" . | nindent 2 }}
{{- end -}}

{{/* A list, as one line of a shell script in which nothing is expanded. */}}
{{- define "sbx.line" -}}
{{- $words := list -}}
{{- range rest . }}{{ $words = append $words (print "'" (replace "'" "'\\''" .) "'") }}{{ end -}}
{{ first . }} {{ join " " $words }}
{{ end -}}
