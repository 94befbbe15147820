{{- if .Values.disruptionBudgets.enabled }}
{{- range list "control-plane" "runner" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "countersign.metadata" (list $ .) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "countersign.selector" (list $ .) | nindent 6 }}
{{- end }}
{{- end }}
