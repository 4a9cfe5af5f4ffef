# The secret `dvcray` holds MLFLOW_TRACKING_URI and the AWS_* variables. See docs/cluster.md.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: dvcray
spec:
  rayVersion: "2.61.0"
  authOptions: {mode: token}
  enableInTreeAutoscaling: true
  # Only version 2 tells Ray the cluster's maximum, from which dvcray plans.
  autoscalerOptions: {version: v2, idleTimeoutSeconds: 300}
  headGroupSpec:
    # Drivers run here, and nothing that could take the head down with it.
    rayStartParams: {num-cpus: "0"}
    template:
      spec:
        restartPolicy: Never
        containers:
          - name: head
            image: REGISTRY/dvcray:0.1.0
            envFrom: [{secretRef: {name: dvcray}}]
            resources:
              requests: {cpu: "4", memory: 16Gi}
              limits: {cpu: "4", memory: 16Gi}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 4
      rayStartParams: {}
      template:
        spec:
          restartPolicy: Never
          tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
          containers:
            - name: worker
              image: REGISTRY/dvcray:0.1.0
              envFrom: [{secretRef: {name: dvcray}}]
              resources:
                requests: {cpu: "14", memory: 56Gi, nvidia.com/gpu: "1"}
                limits: {cpu: "14", memory: 56Gi, nvidia.com/gpu: "1"}
    - groupName: cpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 4
      rayStartParams: {}
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: worker
              image: REGISTRY/dvcray:0.1.0
              envFrom: [{secretRef: {name: dvcray}}]
              resources:
                requests: {cpu: "16", memory: 32Gi}
                limits: {cpu: "16", memory: 32Gi}
