# For the GPU metrics. Apply it in the exporter's namespace: kubectl -n gpu-operator apply -f dcgm-exporter.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: ebb-find-dcgm-exporter}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: ebb-find-dcgm-exporter}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: ebb-find-dcgm-exporter}
subjects: [{kind: ServiceAccount, name: ebb-controller, namespace: ebb-system}]
