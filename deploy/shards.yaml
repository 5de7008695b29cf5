# Infers one dataset in eight pods. The dataset and the model must be in the lake already.
apiVersion: batch/v1
kind: Job
metadata:
  name: endolake-shards
spec:
  completionMode: Indexed
  completions: 8
  parallelism: 8
  backoffLimitPerIndex: 3
  activeDeadlineSeconds: 72000
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{ type: DisruptionTarget, status: "True" }]
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: endolake
          image: registry.example.org/endolake:0.1.0
          args: [infer, --dataset, ward, --model, probe, --shard, "$(INDEX)/8", --lake, "s3://capsule/lake"]
          env:
            - name: INDEX
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
          envFrom:
            - secretRef: { name: endolake-s3 }
          resources:
            requests: { cpu: "4", memory: 2Gi, ephemeral-storage: 25Gi }
            # endolake sizes its threads by the limit, and without one by the whole node.
            limits: { cpu: "4", memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            runAsNonRoot: true
