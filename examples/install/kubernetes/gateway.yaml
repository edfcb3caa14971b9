apiVersion: v1
kind: Service
metadata: {name: ebb-gateway, namespace: ebb-system}
spec:
  selector: {app.kubernetes.io/name: ebb-gateway}
  ports: [{name: http, port: 8470}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: ebb-gateway, namespace: ebb-system}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: ebb-gateway}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: ebb-gateway, namespace: ebb-system}
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: ebb-gateway}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ebb-gateway}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 45
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: ebb-gateway}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: ebb
          image: ebb
          args: [gateway, "--listen=:8470", --behind-tls-proxy, --shutdown-delay=5s, "--controller=http://$(EBB_CONTROLLER_SERVICE_HOST):8470"]
          env:
            - {name: EBB_TOKEN, valueFrom: {secretKeyRef: {name: ebb, key: gateway-token}}}
          ports: [{name: http, containerPort: 8470}]
          readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 2, timeoutSeconds: 2}
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 1, failureThreshold: 600}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5, failureThreshold: 6}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
