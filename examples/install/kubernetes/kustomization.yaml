# Two controllers and two gateways in ebb-system, and a namespace for the models' Pods. Set the image, and then:
#   kubectl apply -k .
#   kubectl -n ebb-system create secret generic ebb --from-literal=database-url=... --from-literal=admin-token=... \
#     --from-literal=gateway-token=... --from-file=secret-key
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [namespaces.yaml, rbac.yaml, network.yaml, controller.yaml, gateway.yaml]
images:
  - name: ebb
    newName: registry.example.com/ebb
    newTag: 0.1.0
