apiVersion: apps/v1
kind: Deployment
metadata:
  name: outbox-serve
spec:
  # Instances share the work through the database. With the polling relay, the second is the standby.
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: outbox-serve}
  template:
    metadata:
      labels: {app.kubernetes.io/name: outbox-serve}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9780"}
    spec:
      automountServiceAccountToken: false
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: outbox-serve}
      containers:
        - name: serve
          image: outbox-ctl
          args: [serve, --file, /etc/outbox/outbox.yaml, --listen, ":9780", --output, json]
          envFrom:
            - secretRef: {name: outbox}
          ports:
            - {name: http, containerPort: 9780}
          # Not /healthz, which would take the page and the metrics away just when a pipeline is ill.
          livenessProbe:
            httpGet: {path: /livez, port: http}
          readinessProbe:
            httpGet: {path: /livez, port: http}
          volumeMounts:
            - {name: file, mountPath: /etc/outbox, readOnly: true}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
      volumes:
        - name: file
          configMap: {name: outbox}
---
# The page has no login, so it stays inside the cluster.
apiVersion: v1
kind: Service
metadata:
  name: outbox-serve
spec:
  selector: {app.kubernetes.io/name: outbox-serve}
  ports:
    - {name: http, port: 9780, targetPort: http}
