{{- define "countersign.peer" -}}
{{ dict "podSelector" (dict "matchLabels" (include "countersign.selector" . | fromYaml)) | toJson }}
{{- end }}

{{- define "countersign.policy" -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "countersign.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "countersign.selector" . | nindent 6 }}
{{- end }}

{{- $values := .Values.networkPolicy }}
{{- if $values.enabled }}
{{- $controlPlane := include "countersign.peer" (list . "control-plane") }}
{{- $runner := include "countersign.peer" (list . "runner") }}
{{ include "countersign.policy" (list . "control-plane") }}
  # It may connect anywhere: providers, registries and forges have no fixed addresses.
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: 7420 }]
      {{- with $values.apiFrom }}
      from: {{ append . (fromJson $runner) | toJson }}
      {{- end }}
    {{- with $values.metricsFrom }}
    - { ports: [{ port: 9464 }], from: {{ toJson . }} }
    {{- end }}
---
{{ include "countersign.policy" (list . "runner") }}
  policyTypes: [Ingress, Egress]
  ingress:
    # Left open, so that only a sandbox's own isolation can make it fail to connect here.
    - ports: [{ port: {{ dig "isolation_check" "port" 19285 .Values.sandbox.config | int }} }]
    {{- with $values.metricsFrom }}
    - { ports: [{ port: 9464 }], from: {{ toJson . }} }
    {{- end }}
  egress:
    - { ports: [{ port: 7420 }], to: [{{ $controlPlane }}] }
    - { ports: [{ port: 4222 }], to: [{{ include "countersign.peer" (list . "nats") }}] }
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    {{- range $values.runnerEgress }}
    - {{ toJson . }}
    {{- end }}
{{- if not .Values.postgresql.existingSecret }}
---
{{ include "countersign.policy" (list . "postgres") }}
  policyTypes: [Ingress, Egress]
  ingress: [{ ports: [{ port: 5432 }], from: [{{ $controlPlane }}] }]
{{- end }}
{{- if not .Values.nats.existingSecret }}
---
{{ include "countersign.policy" (list . "nats") }}
  policyTypes: [Ingress, Egress]
  ingress: [{ ports: [{ port: 4222 }], from: [{{ $controlPlane }}, {{ $runner }}] }]
{{- end }}
{{- end }}
