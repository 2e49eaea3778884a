# Build the image with `protoserve build --cuda BUNDLE` and `bentoml containerize`, and make the key with
#   kubectl create secret generic protoserve --from-literal=key=...
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: protoserve-jobs
spec:
  accessModes: [ReadWriteMany] # any replica answers for any job
  resources:
    requests:
      storage: 20Gi
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: protoserve
spec:
  replicas: 2
  selector:
    matchLabels: { app: protoserve }
  template:
    metadata:
      labels: { app: protoserve }
    spec:
      enableServiceLinks: false # they would set variables that start with PROTOSERVE_
      terminationGracePeriodSeconds: 120 # for jobs to finish and streams to flush
      securityContext: { runAsNonRoot: true, runAsUser: 1034, fsGroup: 1034 }
      containers:
        - name: protoserve
          image: registry.example.com/protoserve:latest
          args: [serve]
          ports:
            - { name: http, containerPort: 3000 }
          env:
            - name: PROTOSERVE_API_KEY
              valueFrom:
                secretKeyRef: { name: protoserve, key: key }
            - { name: PROTOSERVE_JOBS_DIR, value: /shared/jobs }
          volumeMounts:
            - { name: jobs, mountPath: /shared }
          resources:
            requests: { cpu: "2", memory: 4Gi }
            limits: { memory: 8Gi, nvidia.com/gpu: 1 }
          startupProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
            failureThreshold: 90
          readinessProbe:
            httpGet: { path: /readyz, port: http }
          livenessProbe:
            httpGet: { path: /livez, port: http }
            timeoutSeconds: 10
            failureThreshold: 6
      volumes:
        - name: jobs
          persistentVolumeClaim: { claimName: protoserve-jobs }
---
apiVersion: v1
kind: Service
metadata:
  name: protoserve
spec:
  selector: { app: protoserve }
  ports:
    - { port: 80, targetPort: http }
