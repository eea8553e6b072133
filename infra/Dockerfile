# One image for every Python service of compose.yaml. Its build context is a checkout of Roadsentry:
#   docker build --file infra/Dockerfile --tag roadsentry .
FROM python:3.11 AS build

# This image has a compiler, which zstd needs on Arm, where it has no wheel.
COPY requirements.txt /source/
RUN pip install --no-cache-dir --constraint /source/requirements.txt uv
COPY . /source
RUN python -m venv /opt/roadsentry \
    && uv pip install --python /opt/roadsentry/bin/python --no-cache --compile-bytecode \
    --constraints /source/requirements.txt /source boto3 dvc-s3 psycopg2-binary

FROM python:3.11-slim

# DVC needs git, and LightGBM needs OpenMP.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git libgomp1 \
    && rm -rf /var/lib/apt/lists/* \
    && git config --system safe.directory /workspace
COPY --from=build /opt/roadsentry /opt/roadsentry
# For this machine's processor. On another kind, a container compiles again when it first needs to.
# Numba reads only a cache that it may write to, and the user is not known yet.
RUN NUMBA_CACHE_DIR=/tmp/numba /opt/roadsentry/bin/roadsentry compile \
    && chmod -R a+rwX /tmp/numba

# Compose runs the image as the workspace's owner, who has no home in it.
ENV HOME=/tmp \
    PATH=/opt/roadsentry/bin:$PATH \
    USER=roadsentry \
    NUMBA_CACHE_DIR=/tmp/numba \
    DO_NOT_TRACK=1 \
    MLFLOW_DISABLE_TELEMETRY=true \
    MLFLOW_MODEL_CATALOG_URI="" \
    PREFECT_SERVER_ANALYTICS_ENABLED=false
USER 1000
WORKDIR /workspace
CMD ["roadsentry", "--help"]
