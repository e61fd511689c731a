apiVersion: apps/v1
kind: Deployment
metadata:
  name: failtrace-worker
spec:
  replicas: 4
  selector:
    matchLabels: {app: failtrace-worker}
  template:
    metadata:
      labels: {app: failtrace-worker}
    spec:
      automountServiceAccountToken: false
      # Else the Service would set FAILTRACE_* variables of its own.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: scratch, emptyDir: {}}
      containers:
        - name: worker
          image: failtrace
          args: [worker]
          env:
            - name: FAILTRACE_DB
              valueFrom:
                secretKeyRef: {name: failtrace, key: FAILTRACE_DB}
          envFrom:
            # FAILTRACE_MODEL and OPENAI_API_KEY. Without them, verdicts are key-free.
            - secretRef: {name: failtrace-judge, optional: true}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
