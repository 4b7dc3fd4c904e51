apiVersion: batch/v1
kind: Job
metadata:
  name: outbox-apply
spec:
  # A run that was killed is finished by the next one.
  backoffLimit: 3
  podFailurePolicy:
    rules:
      # The file is invalid, which no retry cures.
      - action: FailJob
        onExitCodes: {operator: In, values: [2]}
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      containers:
        - name: apply
          image: outbox-ctl
          args: [apply, --yes, --file, /etc/outbox/outbox.yaml]
          envFrom:
            - secretRef: {name: outbox}
          volumeMounts:
            - {name: file, mountPath: /etc/outbox, readOnly: true}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
      volumes:
        - name: file
          configMap: {name: outbox}
