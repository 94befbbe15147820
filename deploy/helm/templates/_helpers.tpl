{{/* Short enough that a StatefulSet's revision label, which adds to it, stays within 63 characters. */}}
{{- define "countersign.name" -}}
{{- ternary .Release.Name (printf "%s-countersign" .Release.Name) (contains "countersign" .Release.Name) | trunc 40 | trimSuffix "-" -}}
{{- end -}}

{{- define "countersign.secret" -}}
{{- .Values.existingSecret | default (include "countersign.name" .) -}}
{{- end -}}

{{- define "countersign.sandboxNamespace" -}}
{{- $name := .Values.sandbox.namespace | default (printf "%s-sandboxes" (trunc 53 .Release.Namespace)) -}}
{{- if eq $name .Release.Namespace -}}
{{- fail "sandbox.namespace must not be the release's own: a runner can run commands in every pod there." -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{/* The next two take (list $ COMPONENT). */}}
{{- define "countersign.selector" -}}
app.kubernetes.io/name: countersign
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "countersign.metadata" -}}
name: {{ include "countersign.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "countersign.selector" . | nindent 2 }}
{{- end -}}

{{/* Takes (list $ VALUES UID). With countersign.container, it meets the restricted Pod Security level. */}}
{{- define "countersign.pod" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: {{ last . }}
  runAsGroup: {{ last . }}
  fsGroup: {{ last . }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: { type: RuntimeDefault }
{{- with (first .).Values.imagePullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $key, $value := pick (index . 1) "nodeSelector" "tolerations" "affinity" }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end -}}

{{/* Takes (list $ VALUES IMAGE). */}}
{{- define "countersign.container" -}}
image: {{ last . | quote }}
imagePullPolicy: {{ (first .).Values.imagePullPolicy }}
resources: {{ toJson (index . 1).resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end -}}

{{/* Takes (list VARIABLE SECRET KEY). */}}
{{- define "countersign.secretEnv" -}}
- name: {{ first . }}
  valueFrom:
    secretKeyRef: { name: {{ index . 1 | quote }}, key: {{ last . }} }
{{- end -}}

{{- define "countersign.databaseEnv" -}}
{{- if .Values.postgresql.existingSecret -}}
{{ include "countersign.secretEnv" (list "COUNTERSIGN_DATABASE_URL" .Values.postgresql.existingSecret "url") }}
{{- else -}}
{{ include "countersign.secretEnv" (list "PGPASSWORD" (include "countersign.secret" .) "postgres-password") }}
- name: COUNTERSIGN_DATABASE_URL
  value: postgresql://countersign@{{ include "countersign.name" . }}-postgres/countersign
{{- end -}}
{{- end -}}

{{/* With the control plane's password. */}}
{{- define "countersign.natsEnv" -}}
{{- if .Values.nats.existingSecret -}}
{{ include "countersign.secretEnv" (list "COUNTERSIGN_NATS_URL" .Values.nats.existingSecret "url") }}
{{- else -}}
{{ include "countersign.secretEnv" (list "NATS_PASSWORD" (include "countersign.secret" .) "nats-password") }}
- name: COUNTERSIGN_NATS_URL
  value: nats://countersign:$(NATS_PASSWORD)@{{ include "countersign.name" . }}-nats:4222
{{- end -}}
{{- end -}}

{{/* The rest are what the control plane and the runners share. Those that need it take (list $ VALUES). */}}
{{- define "countersign.serviceEnv" -}}
- { name: COUNTERSIGN_TELEMETRY_LISTEN, value: "0.0.0.0:9464" }
- { name: COUNTERSIGN_LOG_FORMAT, value: {{ (first .).Values.logFormat }} }
{{- if (first .).Values.caConfigMap }}
- { name: COUNTERSIGN_CA_FILE, value: /etc/countersign-ca/ca.crt }
{{- end }}
{{- range (last .).env }}
- {{ toJson . }}
{{- end }}
{{- end -}}

{{- define "countersign.mounts" -}}
- { name: config, mountPath: /etc/countersign, readOnly: true }
- { name: home, mountPath: /var/lib/countersign }
- { name: tmp, mountPath: /tmp }
{{- if (first .).Values.caConfigMap }}
- { name: ca, mountPath: /etc/countersign-ca, readOnly: true }
{{- end }}
{{- range (last .).volumeMounts }}
- {{ toJson . }}
{{- end }}
{{- end -}}

{{- define "countersign.volumes" -}}
- { name: home, emptyDir: {} }
- { name: tmp, emptyDir: {} }
{{- with (first .).Values.caConfigMap }}
- { name: ca, configMap: { name: {{ quote . }} } }
{{- end }}
{{- range (last .).volumes }}
- {{ toJson . }}
{{- end }}
{{- end -}}

{{- define "countersign.probes" -}}
startupProbe:
  httpGet: { path: /healthz, port: telemetry }
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: 150
livenessProbe:
  httpGet: { path: /healthz, port: telemetry }
  timeoutSeconds: 10
  failureThreshold: 6
readinessProbe:
  httpGet: { path: /readyz, port: telemetry }
  periodSeconds: 5
  timeoutSeconds: 5
{{- end -}}

{{/* Takes (list VALUES SETTINGS). A change to the settings replaces the pods. */}}
{{- define "countersign.podAnnotations" -}}
{{- $own := dict "checksum/config" (last . | toJson | sha256sum) "prometheus.io/scrape" "true" "prometheus.io/port" "9464" -}}
{{- mustMergeOverwrite $own (first .).podAnnotations | toYaml -}}
{{- end -}}
