# From the repository's root:
#   docker build -f docker/Dockerfile --target cpu -t randori:cpu .
#   docker build -f docker/Dockerfile --target cuda -t randori:cuda .

FROM python:3.14-slim-trixie AS base
# Ray's cluster launcher needs rsync and ssh, and KubeRay's probes need wget.
RUN apt-get update \
    && apt-get install -y --no-install-recommends openssh-client redis-server rsync wget \
    && rm -rf /var/lib/apt/lists/*
# Without ray_bootstrap_config.yaml, Ray probes cloud metadata addresses. The launcher replaces it.
RUN useradd --create-home --uid 1000 randori \
    && install -d -o randori -g randori /data /home/randori/.ray \
    && runuser -u randori -- sh -c 'echo {} >~/ray_bootstrap_config.yaml'
# The launcher reads HOME from the image's environment, and otherwise mounts its files under /root.
ENV HOME=/home/randori \
    PIP_NO_CACHE_DIR=1 \
    PIP_CONSTRAINT=/opt/constraints.txt \
    RANDORI_HOME=/data \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=""
COPY constraints.txt /opt/
WORKDIR /data

# For an image without CUDA's libraries, set TORCH_CPU_INDEX to the URL of PyTorch's CPU wheels.
FROM base AS cpu
ARG TORCH_CPU_INDEX
RUN pip install ${TORCH_CPU_INDEX:+--no-deps --index-url "$TORCH_CPU_INDEX"} torch
RUN --mount=type=bind,target=/source,rw pip install '/source[s3]'
COPY docker/replace-ray /usr/local/bin/
USER randori
CMD ["randori", "--help"]

# PyTorch's default wheels bring CUDA with them; the host needs only NVIDIA's driver and toolkit.
FROM base AS cuda
RUN pip install torch
RUN --mount=type=bind,target=/source,rw pip install '/source[s3]'
COPY docker/replace-ray /usr/local/bin/
# The launcher passes --runtime=nvidia without --gpus, so these variables select the devices.
ENV NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER randori
CMD ["randori", "--help"]
