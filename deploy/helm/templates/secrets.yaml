{{- $name := include "countersign.name" . }}
{{- if not .Values.existingSecret }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "countersign.selector" (list . "secrets") | nindent 4 }}
  annotations:
    # The database's volume outlives the release, and is of little use without these.
    helm.sh/resource-policy: keep
data:
  {{- range $key, $prefix := dict "secret-key" "" "postgres-password" "" "nats-password" "" "runner-token" "cst_2_" }}
  {{ $key }}: {{ get $kept $key | default (print $prefix (randAlphaNum 43) | b64enc) | quote }}
  {{- end }}
{{- end }}
{{- with .Values.keys }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "countersign.metadata" (list $ "keys") | nindent 2 }}
data:
  {{- range $key, $value := . }}
  {{ quote $key }}: {{ b64enc $value | quote }}
  {{- end }}
{{- end }}
