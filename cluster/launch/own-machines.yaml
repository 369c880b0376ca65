# Ray's cluster launcher, for machines that you can reach by SSH: ray up own-machines.yaml
# Each needs Docker and rsync. Put in their addresses, your user and key, and an image that they can
# pull.
cluster_name: randori

provider:
  type: local
  head_ip: 192.0.2.10
  worker_ips: [192.0.2.11, 192.0.2.12]

auth:
  ssh_user: ubuntu
  # The launcher copies this key to the head, which logs in to the workers with it. Create a key
  # for this cluster alone, without a passphrase.
  ssh_private_key: ~/.ssh/randori

docker:
  image: registry.example.com/randori:cuda  # It also runs where there is no GPU.
  container_name: randori
  run_options: ["--group-add=$(id -g)"]
  head_run_options: [--volume=randori-runs:/data]

# The launcher copies ~/.ray/auth_token to every machine, where it belongs to the SSH user. The
# image's user may have another ID, and reads the token through the group that `run_options` adds.
# The directory is named after `cluster_name`.
initialization_commands:
  - >-
    cd /tmp/ray_tmp_mount/randori && chmod 700 . &&
    chgrp $(id -g) ./~/.ray/auth_token && chmod 640 ./~/.ray/auth_token

# `replace-ray` is in the image. Ray's default autoscaler, v2, starts no worker for this provider.
# RAY_CLOUD_INSTANCE_ID is `head_ip`. The dashboard listens on the head's loopback, and
# `ray dashboard` opens a tunnel to it.
head_start_ray_commands:
  - >-
    ulimit -n 65536; RAY_enable_autoscaler_v2=0
    replace-ray ray start --head --port=6379 --node-ip-address=$RAY_CLOUD_INSTANCE_ID
    --disable-usage-stats --metrics-export-port=8080 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ulimit -n 65536; replace-ray ray start --address=$RAY_HEAD_IP:6379 --metrics-export-port=8080
