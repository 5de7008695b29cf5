# A scheduler and four executors. The Secret `endolake-s3` holds the AWS_* variables, and `endolake-cluster` the key:
#   kubectl create secret generic endolake-cluster --from-file=cluster.pem="$(endolake cluster key)"
# A client's pod mounts the key as these do, and gives --cluster https://endolake-scheduler:50050.
apiVersion: v1
kind: Service
metadata:
  name: endolake-scheduler
spec:
  selector: { app: endolake-scheduler }
  ports: [{ port: 50050 }]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: endolake-scheduler
spec:
  replicas: 1
  strategy: { type: Recreate }
  selector:
    matchLabels: { app: endolake-scheduler }
  template:
    metadata:
      labels: { app: endolake-scheduler }
    spec:
      # The image's group can then read the key, and other users cannot.
      securityContext: { fsGroup: 65532 }
      volumes:
        - name: key
          secret: { secretName: endolake-cluster, defaultMode: 0440 }
      containers:
        - name: endolake
          image: registry.example.org/endolake:0.1.0
          args: [cluster, scheduler, --bind, 0.0.0.0]
          env:
            - { name: ENDOLAKE_CLUSTER_KEY, value: /etc/endolake/cluster.pem }
          envFrom:
            - secretRef: { name: endolake-s3 }
          volumeMounts:
            - { name: key, mountPath: /etc/endolake, readOnly: true }
          securityContext:
            allowPrivilegeEscalation: false
            runAsNonRoot: true
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: endolake-executors
spec:
  replicas: 4
  selector:
    matchLabels: { app: endolake-executor }
  template:
    metadata:
      labels: { app: endolake-executor }
    spec:
      securityContext: { fsGroup: 65532 }
      volumes:
        - name: key
          secret: { secretName: endolake-cluster, defaultMode: 0440 }
      containers:
        - name: endolake
          image: registry.example.org/endolake:0.1.0
          args: [cluster, executor, --scheduler, "https://endolake-scheduler:50050", --bind, 0.0.0.0, --advertise, "$(POD_IP)"]
          env:
            - { name: ENDOLAKE_CLUSTER_KEY, value: /etc/endolake/cluster.pem }
            - name: POD_IP
              valueFrom:
                fieldRef: { fieldPath: status.podIP }
          envFrom:
            - secretRef: { name: endolake-s3 }
          volumeMounts:
            - { name: key, mountPath: /etc/endolake, readOnly: true }
          resources:
            requests: { cpu: "4", memory: 4Gi, ephemeral-storage: 25Gi }
            # endolake sizes its threads by the limit, and without one by the whole node.
            limits: { cpu: "4", memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            runAsNonRoot: true
