apiVersion: v1
kind: Service
metadata: {name: ebb-controller, namespace: ebb-system}
spec:
  selector: {app.kubernetes.io/name: ebb-controller}
  ports: [{name: http, port: 8470}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: ebb-controller, namespace: ebb-system}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: ebb-controller}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: ebb-controller, namespace: ebb-system}
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: ebb-controller}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ebb-controller}
    spec:
      serviceAccountName: ebb-controller
      terminationGracePeriodSeconds: 45
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: ebb-controller}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: ebb
          image: ebb
          args: [serve, --data-dir=/data, --secret-key-file=/keys/secret-key, "--listen=:8470", --behind-tls-proxy, --shutdown-delay=5s, "--peer-url=http://$(POD_IP):8470"]
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: EBB_DATABASE_URL, valueFrom: {secretKeyRef: {name: ebb, key: database-url}}}
            - {name: EBB_ADMIN_TOKEN, valueFrom: {secretKeyRef: {name: ebb, key: admin-token}}}
            - {name: EBB_GATEWAY_TOKEN, valueFrom: {secretKeyRef: {name: ebb, key: gateway-token}}}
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
          volumeMounts: [{name: data, mountPath: /data}, {name: keys, mountPath: /keys, readOnly: true}]
      volumes:
        - {name: data, emptyDir: {}}
        - {name: keys, secret: {secretName: ebb, items: [{key: secret-key, path: secret-key}]}}
