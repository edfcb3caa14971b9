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
---
# A metadata service hands out the node's cloud credentials. A Pod reaches it only if its pool grants an identity.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: no-metadata-service, namespace: ebb-models}
spec:
  podSelector:
    matchLabels: {ebb-serving/cloud-identity: "false"}
  policyTypes: [Egress]
  egress:
    - to:
        - namespaceSelector: {} # some network plugins count no Pod as part of an ipBlock
        # Besides the usual one: Alibaba's, Azure's WireServer and Oracle's old one.
        - ipBlock: {cidr: 0.0.0.0/0, except: [169.254.0.0/16, 100.100.100.200/32, 168.63.129.16/32, 192.0.0.192/32]}
        - ipBlock: {cidr: "::/0", except: ["fd00:ec2::/32", "fd20:ce::254/128"]}
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}] # a node's own name server is link-local too
