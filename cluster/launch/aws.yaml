# A GPU head, and spot CPU workers that come as `workers=N` asks for them: ray up aws.yaml
# Put in your region, container images that the machines can pull, and the ID of a machine image
# with Docker and NVIDIA's driver 580 or later. Ray's default has an older driver. This prints one:
#   aws ssm get-parameter --region us-west-2 --query Parameter.Value --output text --name \
#     /aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
cluster_name: randori
max_workers: 32
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  head_image: registry.example.com/randori:cuda
  worker_image: registry.example.com/randori:cpu
  container_name: randori
  run_options: ["--group-add=$(id -g)"]
  head_run_options: [--volume=randori-runs:/data]

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 4, GPU: 1}  # Of its 8 cores; the rest are for Redis, Ray and the driver.
    node_config:
      InstanceType: g5.2xlarge
      ImageId: &machine_image ami-REPLACE
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 256}
  spot:
    min_workers: 0
    max_workers: 32
    resources: {CPU: 16}
    labels: {ray.io/market-type: spot}
    node_config:
      InstanceType: c7a.4xlarge
      ImageId: *machine_image
      InstanceMarketOptions: {MarketType: spot}

# The launcher copies ~/.ray/auth_token to every machine, where it belongs to the SSH user. The
# image's user may have another ID, and reads the token through the group that `run_options` adds.
# The directory is named after `cluster_name`.
initialization_commands:
  - >-
    cd /tmp/ray_tmp_mount/randori && chmod 700 . &&
    chgrp $(id -g) ./~/.ray/auth_token && chmod 640 ./~/.ray/auth_token

setup_commands: []  # The images have everything.
head_setup_commands: []

# `replace-ray` is in the images.
# The dashboard listens on the head's loopback; `ray dashboard` opens a tunnel to it.
head_start_ray_commands:
  - >-
    ulimit -n 65536; replace-ray ray start --head --port=6379 --disable-usage-stats
    --metrics-export-port=8080 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - >-
    ulimit -n 65536; RAY_NODE_MARKET_TYPE=spot
    replace-ray ray start --address=$RAY_HEAD_IP:6379 --metrics-export-port=8080
