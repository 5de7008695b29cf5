# Judges new releases every night. The Secret `endolake-s3` holds the AWS_* variables.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: endolake-nightly
spec:
  schedule: "17 2 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 3
      podFailurePolicy:
        rules:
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
              securityContext:
                allowPrivilegeEscalation: false
                runAsNonRoot: true
