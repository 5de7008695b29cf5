# Judges new releases every night. The Secret `endolake-s3` holds the AWS_* variables.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: endolake-nightly
spec:
  schedule: "17 2 * * *"
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3600
  jobTemplate:
    spec:
      backoffLimit: 3
      # A run that hangs must not block the next night's, which goes on where this one stopped.
      activeDeadlineSeconds: 72000
      podFailurePolicy:
        rules:
          - action: Ignore
            onPodConditions: [{ type: DisruptionTarget, status: "True" }]
          # Status 1 is a verdict, which another attempt would not change.
          - action: FailJob
            onExitCodes: { operator: In, values: [1] }
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: endolake
              image: registry.example.org/endolake:0.1.0
              args: [run, "s3://capsule/nightly.toml", --lake, "s3://capsule/lake"]
              envFrom:
                - secretRef: { name: endolake-s3 }
              resources:
                requests: { cpu: "4", memory: 8Gi, ephemeral-storage: 25Gi }
                # endolake sizes its threads by the limit, and without one by the whole node.
                limits: { cpu: "4", memory: 8Gi }
              securityContext:
                allowPrivilegeEscalation: false
                runAsNonRoot: true
