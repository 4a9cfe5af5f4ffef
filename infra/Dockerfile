# One image for Ray's head, its workers and the MLflow server. From the repository's root:
#   docker build --file infra/Dockerfile --tag REGISTRY/dvcray:0.3.0.dev0 .
# torch's wheel brings CUDA 13 with it, so a GPU node needs only NVIDIA's container toolkit and a
# driver of 580 or newer. For older drivers, and for V100s, give --build-arg TORCH_INDEX= the address
# of PyTorch's index of cu126 builds.
FROM python:3.11-slim-bookworm

# KubeRay's probes call wget, and the cluster launcher's head calls ssh and rsync.
RUN apt-get update && apt-get install --yes --no-install-recommends wget rsync openssh-client \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md infra/constraints.txt /src/
COPY configs /src/configs
COPY dvcray /src/dvcray
ARG TORCH_INDEX
RUN [ -z "$TORCH_INDEX" ] || pip install --no-cache-dir --index-url "$TORCH_INDEX" "$(grep ^torch== /src/constraints.txt)"
RUN pip install --no-cache-dir --constraint /src/constraints.txt '/src[cluster]' 'psycopg2-binary==2.9.*'
COPY workflows /opt/workflows

RUN useradd --create-home --uid 1000 ray
USER ray
WORKDIR /home/ray
ENV RAY_USAGE_STATS_ENABLED=0 MLFLOW_DISABLE_TELEMETRY=true
# Without the first two, NVIDIA's runtime gives a container no GPU. GKE mounts the driver at the third.
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility LD_LIBRARY_PATH=/usr/local/nvidia/lib64
# Or torch would send some small products to Triton, which needs a C compiler.
ENV TORCH_DISABLE_NATIVE_JIT=1
# Builds METEOR's index now, and not on every new node.
RUN python -c "from dvcray.metrics import scorer; scorer.prepare()"
