apiVersion: v1
kind: ServiceAccount
metadata: {name: ebb-controller, namespace: ebb-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: ebb-controller, namespace: ebb-models}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, create, delete, patch] # patch lets a Pod start once it has its Secret, and brings a deadline forward
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [secrets] # a Pod's own, which the cluster deletes with it
    verbs: [create]
  - apiGroups: [""]
    resources: [events] # why a probe fails, or a volume does not mount
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: ebb-controller, namespace: ebb-models}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: ebb-controller}
subjects: [{kind: ServiceAccount, name: ebb-controller, namespace: ebb-system}]
