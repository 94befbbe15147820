apiVersion: v2
name: countersign
description: A control plane, and runners that start a pod for each sandbox. PostgreSQL and NATS are bundled or your own.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
