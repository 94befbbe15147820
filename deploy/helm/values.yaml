# docs/helm.md explains these. `image` and `sandbox.image` are required.

# Built from deploy/image/Dockerfile, with its tag or digest.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# The control plane's config.yaml.
config: {}

# The variables that hold keys, such as ANTHROPIC_API_KEY: given here, or in a Secret of yours.
keys: {}
existingKeysSecret: ""

# In place of the generated Secret. It has secret-key and runner-token, and for the bundled servers
# postgres-password and nats-password.
existingSecret: ""

# A ConfigMap whose ca.crt is a private authority, for tls:// in NATS's URL.
caConfigMap: ""

# Stops the control plane and the runners, and leaves one idle pod in which to restore a backup.
maintenance: false

# text or json.
logFormat: json

controlPlane:
  replicas: 2
  # RollingUpdate is safe only while the release stays the same: an older one cannot read a migrated database.
  strategy: Recreate
  resources:
    requests: { cpu: 100m, memory: 384Mi }
  env: []
  volumes: []
  volumeMounts: []
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

runner:
  # null leaves the count to an autoscaler of your own.
  replicas: 1
  # The `runner` section of a configuration, such as slots, labels and cache_mb.
  config:
    slots: 4
  # How long a runner that is being replaced may take to finish its work.
  drainSeconds: 1800
  autoscaling:
    enabled: false
    minReplicas: 1
    maxReplicas: 10
    # As the cluster's external metrics API names it.
    metric: countersign_queue_depth
    queuedPerRunner: 4
    scaleDownSeconds: 600
  resources:
    requests: { cpu: 100m, memory: 256Mi }
  env: []
  volumes: []
  volumeMounts: []
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

sandbox:
  # Built by `countersign image --for-pods`.
  image: ""
  # For sandboxes alone. The default is the release's namespace, with -sandboxes after it.
  namespace: ""
  createNamespace: true
  runtimeClassName: ""
  # More of `runner.kubernetes`, such as images, node_selector and image_pull_secrets.
  config: {}

postgresql:
  # A Secret whose `url` is an external database's. Without it, one is bundled.
  existingSecret: ""
  image: postgres:17-bookworm
  # The image's own user.
  uid: 999
  storage: 20Gi
  # null takes the cluster's default.
  storageClassName: null
  resources:
    requests: { cpu: 100m, memory: 256Mi }
  nodeSelector: {}
  tolerations: []
  affinity: {}

nats:
  # A Secret with an external server's `url`, for the control plane, and `runner-url`. Without it, one is bundled.
  existingSecret: ""
  image: nats:2.11-alpine
  resources:
    requests: { cpu: 50m, memory: 64Mi }
  nodeSelector: {}
  tolerations: []
  affinity: {}

service:
  type: ClusterIP
  annotations: {}

ingress:
  enabled: false
  host: ""
  className: ""
  # Without one, the controller's default certificate is used.
  tlsSecret: ""
  annotations: {}

disruptionBudgets:
  enabled: true

networkPolicy:
  # Sandboxes are cut off whatever this says.
  enabled: true
  # Who may reach the API, besides runners. With none, anyone may.
  apiFrom: []
  # Who may read /metrics. With none, nobody may.
  metricsFrom: []
  # Where runners may connect, besides the control plane, the bundled NATS and DNS. It must cover the API server, and
  # an external NATS.
  runnerEgress:
    - ports: [{ port: 443 }, { port: 6443 }, { port: 4222 }]
