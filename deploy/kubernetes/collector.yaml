apiVersion: apps/v1
kind: Deployment
metadata:
  name: failtrace-collector
spec:
  replicas: 3
  selector:
    matchLabels: {app: failtrace-collector}
  template:
    metadata:
      labels: {app: failtrace-collector}
    spec:
      terminationGracePeriodSeconds: 45
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: failtrace-collector}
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
        - name: collector
          image: failtrace
          args: [serve, --no-daemon, --http, "0.0.0.0:4318", --grpc, "0.0.0.0:4317"]
          envFrom:
            - secretRef: {name: failtrace}
          ports:
            - {name: otlp-grpc, containerPort: 4317}
            - {name: http, containerPort: 4318}
          startupProbe:
            tcpSocket: {port: http}
            periodSeconds: 2
            failureThreshold: 60
          # /healthz needs the database. Its outage is no reason to restart a collector.
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            tcpSocket: {port: http}
          lifecycle:
            # Time for the Service to stop sending here.
            preStop:
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
---
apiVersion: v1
kind: Service
metadata:
  name: failtrace
spec:
  selector: {app: failtrace-collector}
  ports:
    - {name: otlp-grpc, port: 4317, targetPort: otlp-grpc, appProtocol: kubernetes.io/h2c}
    - {name: http, port: 4318, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: failtrace-collector
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: failtrace-collector}
