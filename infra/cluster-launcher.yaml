# For `ray up` on AWS. Reach the cluster through `ray dashboard`, which tunnels over SSH. Fill in:
#   REGISTRY        an ECR registry, such as ACCOUNT.dkr.ecr.us-east-1.amazonaws.com
#   IMAGE_ID        an image with Docker, NVIDIA's container toolkit and a driver of 580 or newer, such
#                   as the Deep Learning Base AMI. Ray's own choice predates CUDA 13
#   WORKER_PROFILE  an instance profile that may use the bucket and pull from the registry
#   HEAD_PROFILE    the same, which may also manage EC2 instances, with iam:PassRole for the workers' role
#   MLFLOW_HOST
# For gated or private models, keep a Hugging Face token in the SSM parameter /dvcray/hf-token, and let
# both profiles read it. Mount EFS at /mnt/models in the image to have the nodes share one model cache.
cluster_name: dvcray
max_workers: 6
idle_timeout_minutes: 5
provider: {type: aws, region: us-east-1, cache_stopped_nodes: false}
auth: {ssh_user: ubuntu}
docker:
  image: REGISTRY/dvcray:0.3.0.dev0
  container_name: dvcray
  run_options:
    - --env MLFLOW_TRACKING_URI=http://MLFLOW_HOST:5000
    # Keep it in step with the node types below.
    - '--env DVCRAY_CLUSTER="[{nodes: 2, cpus: 48, gpus: 4}, {nodes: 4, cpus: 16}]"'
    - --env HF_HOME=/models --volume /mnt/models:/models
    # The token comes from a file, since Ray logs these options and stores this config on the head.
    - --env-file /home/ubuntu/dvcray.env
    - --ulimit nofile=65536:65536
head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.xlarge
      IamInstanceProfile: {Name: HEAD_PROFILE}
      ImageId: IMAGE_ID
      BlockDeviceMappings: &disk [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, VolumeType: gp3}}]
  gpu:
    resources: {CPU: 48, GPU: 4}
    min_workers: 0
    max_workers: 2
    node_config:
      InstanceType: g6.12xlarge
      IamInstanceProfile: {Name: WORKER_PROFILE}
      ImageId: IMAGE_ID
      BlockDeviceMappings: *disk
  cpu:
    resources: {CPU: 16}
    min_workers: 0
    max_workers: 4
    node_config:
      InstanceType: c6i.4xlarge
      IamInstanceProfile: {Name: WORKER_PROFILE}
      ImageId: IMAGE_ID
      BlockDeviceMappings: *disk
# These run on the host, before the image is pulled.
initialization_commands:
  - aws ecr get-login-password --region us-east-1 | docker login --username AWS --password-stdin REGISTRY
  - sudo install -d -o 1000 /mnt/models
  - >-
    umask 077 && echo "HF_TOKEN=$(aws ssm get-parameter --region us-east-1 --name /dvcray/hf-token
    --with-decryption --query Parameter.Value --output text 2>/dev/null)" > /home/ubuntu/dvcray.env
# The image has everything.
setup_commands: []
head_setup_commands: []
worker_setup_commands: []
