{{- $values := .Values.nats }}
{{- if not $values.existingSecret }}
{{- $this := list . "nats" }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "countersign.metadata" $this | nindent 2 }}
data:
  nats.conf: |
    port: 4222
    http_port: 8222
    jetstream { store_dir: /var/lib/nats }
    include ../../run/countersign/nats/users.conf
---
apiVersion: v1
kind: Service
metadata: {{- include "countersign.metadata" $this | nindent 2 }}
spec:
  selector: {{- include "countersign.selector" $this | nindent 4 }}
  ports: [{ name: nats, port: 4222 }]
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "countersign.metadata" $this | nindent 2 }}
spec:
  # Two servers at once would not hear each other.
  replicas: 1
  strategy: { type: Recreate }
  selector:
    matchLabels: {{- include "countersign.selector" $this | nindent 6 }}
  template:
    metadata:
      labels: {{- include "countersign.selector" $this | nindent 8 }}
      annotations:
        kubectl.kubernetes.io/default-container: nats
    spec:
      {{- include "countersign.pod" (list . $values 10001) | nindent 6 }}
      automountServiceAccountToken: false
      initContainers:
        - name: users
          {{- include "countersign.container" (list . $values .Values.image) | nindent 10 }}
          args: [admin, nats-config, --offline, --output, /run/countersign/nats/users.conf]
          env:
            {{- include "countersign.natsEnv" . | nindent 12 }}
            {{- include "countersign.secretEnv" (list "COUNTERSIGN_RUNNER_TOKEN" (include "countersign.secret" .) "runner-token") | nindent 12 }}
          volumeMounts: [{ name: users, mountPath: /run/countersign/nats }]
      containers:
        - name: nats
          {{- include "countersign.container" (list . $values $values.image) | nindent 10 }}
          command: [nats-server, --config, /etc/nats/nats.conf]
          ports:
            - { name: nats, containerPort: 4222 }
            - { name: monitor, containerPort: 8222 }
          readinessProbe:
            httpGet: { path: /healthz, port: monitor }
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 6
          livenessProbe:
            httpGet: { path: /healthz, port: monitor }
            timeoutSeconds: 10
            failureThreshold: 6
          volumeMounts:
            - { name: config, mountPath: /etc/nats, readOnly: true }
            - { name: users, mountPath: /run/countersign/nats, readOnly: true }
            - { name: store, mountPath: /var/lib/nats }
      volumes:
        - { name: config, configMap: { name: {{ include "countersign.name" . }}-nats } }
        - { name: users, emptyDir: { medium: Memory } }
        # The stream only announces work, and the control plane makes it again.
        - { name: store, emptyDir: {} }
{{- end }}
