{{- $name := include "countersign.name" . }}
{{- $values := .Values.runner }}
{{- $this := list . "runner" }}
{{- $pods := dict "namespace" (include "countersign.sandboxNamespace" .) "image" .Values.sandbox.image }}
{{- with .Values.sandbox.runtimeClassName }}
{{- $_ := set $pods "runtime_class_name" . }}
{{- end }}
{{- $pods = mustMergeOverwrite (dict "image_pull_policy" .Values.imagePullPolicy) .Values.sandbox.config $pods }}
{{- $config := dict "runner" (mustMergeOverwrite (deepCopy $values.config) (dict "sandbox" "kubernetes" "kubernetes" $pods)) }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "countersign.metadata" $this | nindent 2 }}
data:
  config.yaml: {{ toPrettyJson $config | quote }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "countersign.metadata" $this | nindent 2 }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "countersign.metadata" $this | nindent 2 }}
spec:
  {{- if .Values.maintenance }}
  replicas: 0
  {{- else if not (or $values.autoscaling.enabled (kindIs "invalid" $values.replicas)) }}
  replicas: {{ $values.replicas }}
  {{- end }}
  strategy: { type: RollingUpdate, rollingUpdate: { maxUnavailable: 0, maxSurge: 25% } }
  selector:
    matchLabels: {{- include "countersign.selector" $this | nindent 6 }}
  template:
    metadata:
      labels: {{- include "countersign.selector" $this | nindent 8 }}
      annotations:
        {{- include "countersign.podAnnotations" (list $values $config) | nindent 8 }}
        kubectl.kubernetes.io/default-container: runner
    spec:
      {{- include "countersign.pod" (list . $values 10001) | nindent 6 }}
      serviceAccountName: {{ $name }}-runner
      terminationGracePeriodSeconds: {{ int $values.drainSeconds }}
      initContainers:
        # A runner that starts before NATS would exit, and then wait out the kubelet's back-off.
        - name: wait
          {{- include "countersign.container" (list . $values .Values.image) | nindent 10 }}
          command: [tini, -g, --, sh, -c, 'until curl -sS -m 5 -o /dev/null "$0"; do sleep 2; done']
          args: ["http://{{ $name }}-control-plane:7420/"]
      containers:
        - name: runner
          {{- include "countersign.container" (list . $values .Values.image) | nindent 10 }}
          args: [runner, --config, /etc/countersign/config.yaml]
          ports: [{ name: telemetry, containerPort: 9464 }]
          {{- include "countersign.probes" . | nindent 10 }}
          env:
            - { name: COUNTERSIGN_URL, value: "http://{{ $name }}-control-plane:7420" }
            - { name: COUNTERSIGN_ALLOW_CLEARTEXT, value: "1" }
            {{- include "countersign.secretEnv" (list "COUNTERSIGN_TOKEN" (include "countersign.secret" .) "runner-token") | nindent 12 }}
            {{- with .Values.nats.existingSecret }}
            {{- include "countersign.secretEnv" (list "COUNTERSIGN_NATS_URL" . "runner-url") | nindent 12 }}
            {{- else }}
            - { name: COUNTERSIGN_NATS_URL, value: "nats://{{ $name }}-nats:4222" }
            {{- end }}
            {{- include "countersign.serviceEnv" (list . $values) | nindent 12 }}
          volumeMounts: {{- include "countersign.mounts" (list . $values) | nindent 12 }}
      volumes:
        - { name: config, configMap: { name: {{ $name }}-runner } }
        {{- include "countersign.volumes" (list . $values) | nindent 8 }}
