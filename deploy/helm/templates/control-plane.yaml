{{- $name := include "countersign.name" . }}
{{- $secret := include "countersign.secret" . }}
{{- $values := .Values.controlPlane }}
{{- $this := list . "control-plane" }}
{{- $config := deepCopy .Values.config }}
{{- if and .Values.ingress.enabled (not $config.public_url) }}
{{- $_ := set $config "public_url" (printf "https://%s" .Values.ingress.host) }}
{{- end }}
{{- if dig "tls" "cert_file" "" $config }}
{{- fail "config.tls.cert_file cannot be used: runners reach the control plane's Service over HTTP. End TLS at the ingress." }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "countersign.metadata" $this | nindent 2 }}
data:
  config.yaml: {{ toPrettyJson $config | quote }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "countersign.metadata" $this | nindent 2 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "countersign.selector" $this | nindent 4 }}
  ports: [{ name: http, port: 7420, targetPort: http }]
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "countersign.metadata" $this | nindent 2 }}
spec:
  replicas: {{ ternary 1 $values.replicas .Values.maintenance }}
  {{- if or .Values.maintenance (eq $values.strategy "Recreate") }}
  strategy: { type: Recreate }
  {{- else }}
  strategy: { type: RollingUpdate, rollingUpdate: { maxUnavailable: 0, maxSurge: 1 } }
  {{- end }}
  selector:
    matchLabels: {{- include "countersign.selector" $this | nindent 6 }}
  template:
    metadata:
      labels: {{- include "countersign.selector" $this | nindent 8 }}
      annotations:
        {{- include "countersign.podAnnotations" (list $values (list $config .Values.keys)) | nindent 8 }}
        kubectl.kubernetes.io/default-container: control-plane
    spec:
      {{- include "countersign.pod" (list . $values 10001) | nindent 6 }}
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "countersign.selector" $this | nindent 14 }}
      {{- if not .Values.maintenance }}
      initContainers:
        # Not a hook, which would run while the last release's replicas still use the database.
        - name: migrate
          {{- include "countersign.container" (list . $values .Values.image) | nindent 10 }}
          args: [admin, migrate, --runner, kubernetes, --wait, "300"]
          env:
            {{- include "countersign.databaseEnv" . | nindent 12 }}
            {{- include "countersign.secretEnv" (list "COUNTERSIGN_RUNNER_TOKEN" $secret "runner-token") | nindent 12 }}
            {{- include "countersign.serviceEnv" (list . $values) | nindent 12 }}
          volumeMounts: {{- include "countersign.mounts" (list . $values) | nindent 12 }}
      {{- end }}
      containers:
        - name: control-plane
          {{- include "countersign.container" (list . $values .Values.image) | nindent 10 }}
          {{- if .Values.maintenance }}
          command: [tini, --, sleep, infinity]
          {{- else }}
          args: [serve, --config, /etc/countersign/config.yaml, --host, 0.0.0.0, --port, "7420"]
          ports:
            - { name: http, containerPort: 7420 }
            - { name: telemetry, containerPort: 9464 }
          {{- include "countersign.probes" . | nindent 10 }}
          lifecycle:
            # Each node goes on sending connections here for a moment.
            preStop: { exec: { command: [sleep, "3"] } }
          {{- end }}
          envFrom:
            {{- with .Values.existingKeysSecret }}
            - secretRef: { name: {{ quote . }} }
            {{- end }}
            {{- if .Values.keys }}
            - secretRef: { name: {{ $name }}-keys }
            {{- end }}
          env:
            {{- include "countersign.databaseEnv" . | nindent 12 }}
            {{- include "countersign.natsEnv" . | nindent 12 }}
            {{- include "countersign.secretEnv" (list "COUNTERSIGN_SECRET_KEY" $secret "secret-key") | nindent 12 }}
            {{- if not .Values.nats.existingSecret }}
            # For the bundled NATS. Browsers still need TLS or localhost.
            - { name: COUNTERSIGN_ALLOW_CLEARTEXT, value: "1" }
            {{- end }}
            {{- include "countersign.serviceEnv" (list . $values) | nindent 12 }}
          volumeMounts: {{- include "countersign.mounts" (list . $values) | nindent 12 }}
      volumes:
        - { name: config, configMap: { name: {{ $name }}-control-plane } }
        {{- include "countersign.volumes" (list . $values) | nindent 8 }}
