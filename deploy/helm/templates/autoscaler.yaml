{{- with .Values.runner.autoscaling }}
{{- if and .enabled (not $.Values.maintenance) }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "countersign.metadata" (list $ "runner") | nindent 2 }}
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: {{ include "countersign.name" $ }}-runner }
  minReplicas: {{ .minReplicas }}
  maxReplicas: {{ .maxReplicas }}
  metrics:
    - type: External
      external:
        metric: { name: {{ quote .metric }} }
        target: { type: AverageValue, averageValue: {{ quote .queuedPerRunner }} }
  behavior:
    # The queue is also empty when every runner is busy, so they leave one at a time.
    scaleDown:
      stabilizationWindowSeconds: {{ .scaleDownSeconds }}
      policies: [{ type: Pods, value: 1, periodSeconds: 60 }]
{{- end }}
{{- end }}
