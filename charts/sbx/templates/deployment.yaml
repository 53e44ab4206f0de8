{{- $name := include "sbx.name" . }}
{{- $tls := .Values.tls.existingSecret }}
{{- $repository := .Values.image.repository | required "image.repository is required, since no image is published: run `make image IMAGE=REGISTRY/sbx:TAG`, push it, and set image.repository and image.tag" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  {{- include "sbx.metadata" . | nindent 2 }}
spec:
  # A state folder has one daemon.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels: {{- include "sbx.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "sbx.labels" . | nindent 8 }}
      annotations:
        sbx.config: {{ include (print .Template.BasePath "/configmap.yaml") . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ $name }}
      # A Service's variables could be taken for sbx's own, which begin with SBX_ too.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 90
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: sbx
          image: {{ print $repository ":" .Values.image.tag | quote }}
          {{- with .Values.image.pullPolicy }}
          imagePullPolicy: {{ . }}
          {{- end }}
          command: [sh, /etc/sbx-chart/config/start.sh]
          args:
            - --host=0.0.0.0
            - --port=3000
            {{- $service := print $name "." .Release.Namespace }}
            {{- range concat (list $name $service (print $service ".svc") (print $service ".svc.cluster.local")) (.Values.allowedHosts | default list) }}
            - --allow-host={{ . }}
            {{- end }}
            {{- if $tls }}
            - --tls-cert=/etc/sbx-chart/tls/tls.crt
            - --tls-key=/etc/sbx-chart/tls/tls.key
            {{- end }}
          env:
            - {name: HOME, value: /tmp}
            # Not the volume's root, which is not the user's to make private.
            - {name: SBX_HOME, value: /var/lib/sbx/state}
            - name: SBX_API_KEY
              valueFrom:
                secretKeyRef: {name: {{ include "sbx.keySecret" . | quote }}, key: {{ quote .Values.apiKey.key }}}
          ports:
            - {name: api, containerPort: 3000}
          {{- /* The console's page is all that needs no key. */}}
          {{- $page := dict "path" "/dashboard" "port" "api" "scheme" ($tls | empty | ternary "HTTP" "HTTPS") }}
          startupProbe:
            httpGet: {{ toJson $page }}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: {{ toJson $page }}
            timeoutSeconds: 5
          livenessProbe:
            exec:
              command: [sh, -c, 'sbx daemon status --json | grep -q \"running\"']
            periodSeconds: 30
            timeoutSeconds: 20
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          {{- with .Values.resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
          volumeMounts:
            - {name: state, mountPath: /var/lib/sbx}
            - {name: tmp, mountPath: /tmp}
            - {name: config, mountPath: /etc/sbx-chart/config, readOnly: true}
            {{- /* One by one: sbx refuses an org.yaml in a folder with a volume's open mode. */}}
            {{- range $file, $_ := .Values.files }}
            - {name: config, mountPath: /etc/sbx/{{ $file }}, subPath: file.{{ $file }}, readOnly: true}
            {{- end }}
            {{- if .Values.secrets }}
            - {name: secrets, mountPath: /etc/sbx-chart/secrets, readOnly: true}
            {{- end }}
            {{- if $tls }}
            - {name: tls, mountPath: /etc/sbx-chart/tls, readOnly: true}
            {{- end }}
      volumes:
        - name: state
          persistentVolumeClaim:
            claimName: {{ .Values.persistence.existingClaim | default (print $name "-state") | quote }}
        - name: tmp
          emptyDir: {}
        - name: config
          configMap: {name: {{ $name }}}
        {{- with .Values.secrets }}
        - name: secrets
          projected:
            defaultMode: 288 # 0440
            sources:
              {{- range $i, $secret := . }}
              - secret:
                  name: {{ quote .from.name }}
                  items: [{key: {{ quote .from.key }}, path: {{ quote $i }}}]
              {{- end }}
        {{- end }}
        {{- if $tls }}
        - name: tls
          secret: {secretName: {{ quote $tls }}, defaultMode: 288} # 0440
        {{- end }}
