{{- $name := include "countersign.name" . }}
{{- $namespace := include "countersign.sandboxNamespace" . }}
{{- if .Values.sandbox.createNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ quote $namespace }}
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: {{ $name }}-runner, namespace: {{ quote $namespace }} }
rules:
  - { apiGroups: [""], resources: [pods], verbs: [create, get, list, delete] }
  - { apiGroups: [""], resources: [pods/exec], verbs: [create, get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: {{ $name }}-runner, namespace: {{ quote $namespace }} }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-runner }
subjects: [{ kind: ServiceAccount, name: {{ $name }}-runner, namespace: {{ quote .Release.Namespace }} }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: {{ $name }}-sandboxes, namespace: {{ quote $namespace }} }
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
