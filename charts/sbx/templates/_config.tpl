{{/* The values, as calls of the functions in files/start.sh. */}}

{{- define "sbx.settings" -}}
{{- $fixed := dict "backend" "kubernetes" "kubernetes.context" "" "kubernetes.namespace" (include "sbx.sandboxNamespace" .) "secret.store" "file" -}}
{{- range $key, $value := .Values.settings -}}
  {{- if hasKey $fixed $key -}}
    {{- fail (printf "settings: the chart fixes %s, so leave it out; sandboxes.namespace says where sandboxes run" $key) -}}
  {{- end -}}
  {{- $text := kindIs "string" $value | ternary $value (toJson $value) -}}
  {{- if hasPrefix "proxy" $key }}{{ include "sbx.refusePassword" (list (print "settings: " $key) $text) }}{{ end -}}
  {{- include "sbx.line" (list "setting" $key $text) -}}
{{- end -}}
{{- range $key, $value := $fixed }}{{ if $value }}{{ include "sbx.line" (list "setting" $key $value) }}{{ end }}{{ end -}}
{{- end -}}

{{- define "sbx.refusePassword" -}}
{{- if regexMatch "^([a-z0-9]+://)?[^/:]*:([^/].*)?@" (last .) -}}
  {{- fail (printf "%s has a password, which would be kept in clear; give only USER@HOST, and the password under secrets, from a Secret" (first .)) -}}
{{- end -}}
{{- end -}}

{{- define "sbx.policy" -}}
{{- range .Values.policy.rules -}}
  {{- $line := list "rule" .effect (join "," .hosts) -}}
  {{- with .methods }}{{ $line = append $line (print "--method=" (join "," .)) }}{{ end -}}
  {{- with .path }}{{ $line = append $line (print "--path=" .) }}{{ end -}}
  {{- range .query }}{{ $line = append $line (print "--query=" .) }}{{ end -}}
  {{- include "sbx.line" $line -}}
{{- end -}}
{{- include "sbx.line" (list "sbx policy init" .Values.policy.preset) -}}
{{- range $i, $secret := .Values.secrets -}}
  {{- $line := list "secret" (print "/etc/sbx-chart/secrets/" $i) -}}
  {{- if .service -}}
    {{- $line = concat $line (list .service "set" .service) -}}
  {{- else if .env -}}
    {{- $line = concat $line (list (print "--env-name " .env) "set-custom" "--value-stdin" "--env" .env) -}}
    {{- range .hosts }}{{ $line = append $line (print "--host=" .) }}{{ end -}}
    {{- with .placeholder }}{{ $line = append $line (print "--placeholder=" .) }}{{ end -}}
  {{- else if .registry -}}
    {{- $line = concat $line (list (print "--registry " .registry) "set" "--password-stdin" "--registry" .registry) -}}
    {{- with .username }}{{ $line = append $line (print "--username=" .) }}{{ end -}}
  {{- else -}}
    {{- include "sbx.refusePassword" (list (printf "secrets[%d].proxy" $i) .proxy) -}}
    {{- $line = concat $line (list (print "--proxy " .proxy) "set" "--password-stdin" "--proxy" .proxy) -}}
  {{- end -}}
  {{- include "sbx.line" $line -}}
{{- end -}}
{{- end -}}

{{- define "sbx.bindings" -}}
{{- $bindings := dict -}}
{{- range .Values.secrets }}{{ if .domains }}{{ $_ := set $bindings .service (dict "apiKey" (dict "domains" .domains)) }}{{ end }}{{ end -}}
{{- toYaml (dict "bindings" $bindings) -}}
{{- end -}}
