{{- $values := .Values.postgresql }}
{{- if not $values.existingSecret }}
{{- $this := list . "postgres" }}
apiVersion: v1
kind: Service
metadata: {{- include "countersign.metadata" $this | nindent 2 }}
spec:
  selector: {{- include "countersign.selector" $this | nindent 4 }}
  ports: [{ name: postgres, port: 5432 }]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "countersign.metadata" $this | nindent 2 }}
spec:
  serviceName: {{ include "countersign.name" . }}-postgres
  selector:
    matchLabels: {{- include "countersign.selector" $this | nindent 6 }}
  template:
    metadata:
      labels: {{- include "countersign.selector" $this | nindent 8 }}
    spec:
      {{- include "countersign.pod" (list . $values (int $values.uid)) | nindent 6 }}
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      containers:
        - name: postgres
          {{- include "countersign.container" (list . $values $values.image) | nindent 10 }}
          env:
            - { name: POSTGRES_USER, value: countersign }
            {{- include "countersign.secretEnv" (list "POSTGRES_PASSWORD" (include "countersign.secret" .) "postgres-password") | nindent 12 }}
            # PostgreSQL must own its folder, and the volume's top belongs to root.
            - { name: PGDATA, value: /var/lib/postgresql/data/pgdata }
          ports: [{ name: postgres, containerPort: 5432 }]
          # It has no liveness probe, which could only cut a recovery short.
          readinessProbe:
            exec: { command: [pg_isready, --quiet, --host=127.0.0.1, --username=countersign] }
            periodSeconds: 5
            timeoutSeconds: 5
          volumeMounts:
            - { name: data, mountPath: /var/lib/postgresql/data }
            - { name: socket, mountPath: /var/run/postgresql }
            - { name: tmp, mountPath: /tmp }
            - { name: shared-memory, mountPath: /dev/shm }
      volumes:
        - { name: socket, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
        - { name: shared-memory, emptyDir: { medium: Memory, sizeLimit: 256Mi } }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        {{- if kindIs "string" $values.storageClassName }}
        storageClassName: {{ quote $values.storageClassName }}
        {{- end }}
        resources:
          requests: { storage: {{ quote $values.storage }} }
{{- end }}
