# Needs KubeRay 1.5.1 or newer, for a RayJob on a cluster with a token.
# The secret `dvcray` holds MLFLOW_TRACKING_URI and the AWS_* variables, and HF_TOKEN if a model
# is gated or private. Apply models.yaml first. See docs/cluster.md.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: dvcray
spec:
  rayVersion: "2.61.0"
  authOptions: {mode: token}
  enableInTreeAutoscaling: true
  autoscalerOptions: {version: v2, idleTimeoutSeconds: 300}
  headGroupSpec:
    # Drivers run here, and nothing that could take the head down with it.
    rayStartParams: {num-cpus: "0"}
    template:
      spec:
        restartPolicy: Never
        securityContext: {fsGroup: 1000, fsGroupChangePolicy: OnRootMismatch}
        volumes: [{name: models, persistentVolumeClaim: {claimName: dvcray-models}}]
        containers:
          - name: head
            image: REGISTRY/dvcray:0.3.0.dev0
            volumeMounts: [{name: models, mountPath: /models}]
            envFrom: [{secretRef: {name: dvcray}}]
            env:
              - {name: HF_HOME, value: /models}
              # What dvcray plans from. Keep it in step with the groups below.
              - name: DVCRAY_CLUSTER
                value: "[{nodes: 2, cpus: 44, gpus: 4}, {nodes: 4, cpus: 16}]"
            resources:
              requests: {cpu: "4", memory: 16Gi}
              limits: {cpu: "4", memory: 16Gi}
  workerGroupSpecs:
    # A pod takes all of its node's GPUs, since NCCL between pods goes over TCP.
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 2
      rayStartParams: {}
      template:
        spec:
          restartPolicy: Never
          securityContext: {fsGroup: 1000, fsGroupChangePolicy: OnRootMismatch}
          volumes: [{name: models, persistentVolumeClaim: {claimName: dvcray-models}}]
          tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
          containers:
            - name: worker
              image: REGISTRY/dvcray:0.3.0.dev0
              volumeMounts: [{name: models, mountPath: /models}]
              envFrom: [{secretRef: {name: dvcray}}]
              env: [{name: HF_HOME, value: /models}]
              resources:
                requests: {cpu: "44", memory: 170Gi, nvidia.com/gpu: "4"}
                limits: {cpu: "44", memory: 170Gi, nvidia.com/gpu: "4"}
    - groupName: cpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 4
      rayStartParams: {}
      template:
        spec:
          restartPolicy: Never
          securityContext: {fsGroup: 1000, fsGroupChangePolicy: OnRootMismatch}
          volumes: [{name: models, persistentVolumeClaim: {claimName: dvcray-models}}]
          containers:
            - name: worker
              image: REGISTRY/dvcray:0.3.0.dev0
              volumeMounts: [{name: models, mountPath: /models}]
              envFrom: [{secretRef: {name: dvcray}}]
              env: [{name: HF_HOME, value: /models}]
              resources:
                requests: {cpu: "16", memory: 32Gi}
                limits: {cpu: "16", memory: 32Gi}
