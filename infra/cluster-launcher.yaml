# For `ray up` on AWS. Fill in REGISTRY, PROFILE (an instance profile that may use the bucket) and
# MLFLOW_HOST. Reach the cluster through `ray dashboard`, which tunnels over SSH.
cluster_name: dvcray
max_workers: 8
idle_timeout_minutes: 5
provider: {type: aws, region: us-east-1, cache_stopped_nodes: false}
auth: {ssh_user: ubuntu}
docker:
  image: REGISTRY/dvcray:0.1.0
  container_name: dvcray
  run_options: ["--env MLFLOW_TRACKING_URI=http://MLFLOW_HOST:5000", "--ulimit nofile=65536:65536"]
head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config: {InstanceType: m6i.xlarge}
  gpu:
    resources: {CPU: 16, GPU: 1}
    min_workers: 0
    max_workers: 4
    node_config: {InstanceType: g6.4xlarge, IamInstanceProfile: {Name: PROFILE}}
  cpu:
    resources: {CPU: 16}
    min_workers: 0
    max_workers: 4
    node_config: {InstanceType: c6i.4xlarge, IamInstanceProfile: {Name: PROFILE}}
# The image has everything.
setup_commands: []
head_setup_commands: []
worker_setup_commands: []
