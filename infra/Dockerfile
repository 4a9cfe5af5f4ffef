# One image for Ray's head, its workers and the MLflow server. From the repository's root:
#   docker build --file infra/Dockerfile --tag REGISTRY/dvcray:0.1.0 .
# torch's wheel brings CUDA with it, so a GPU node needs only NVIDIA's driver and container toolkit.
FROM python:3.11-slim-bookworm

# KubeRay's probes call wget, and the cluster launcher rsync.
RUN apt-get update && apt-get install --yes --no-install-recommends wget rsync \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md infra/constraints.txt /src/
COPY configs /src/configs
COPY dvcray /src/dvcray
RUN pip install --no-cache-dir --constraint /src/constraints.txt '/src[cluster]' 'psycopg2-binary==2.9.*'
COPY workflows /opt/workflows

RUN useradd --create-home --uid 1000 ray
USER ray
WORKDIR /home/ray
ENV RAY_USAGE_STATS_ENABLED=0 MLFLOW_DISABLE_TELEMETRY=true
# Builds METEOR's index now, and not on every new node.
RUN python -c "from dvcray.metrics import scorer; scorer.prepare()"
