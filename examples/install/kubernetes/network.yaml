# A model server checks no token, and has control routes on its port. Controllers are gateways too.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: only-gateways, namespace: ebb-models}
spec:
  podSelector:
    matchExpressions: [{key: ebb-serving/replica, operator: Exists}]
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: ebb-system}
          podSelector:
            matchExpressions: [{key: app.kubernetes.io/name, operator: In, values: [ebb-gateway, ebb-controller]}]
