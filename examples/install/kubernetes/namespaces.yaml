apiVersion: v1
kind: Namespace
metadata:
  name: ebb-system
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
# Whoever can create Pods can read their namespace's Secrets, so the models are kept apart from the database's.
apiVersion: v1
kind: Namespace
metadata:
  name: ebb-models
  labels: {pod-security.kubernetes.io/enforce: baseline}
