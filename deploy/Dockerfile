# From the checkout's root: docker build -f deploy/Dockerfile -t nearfar:0.1.0 .

# openTSNE has no wheel for arm64, so this stage has a compiler.
FROM python:3.11-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends g++ && rm -rf /var/lib/apt/lists/*

# Add `features` for the pretrained encoders. It brings PyTorch, which is several GB.
ARG EXTRAS=s3,formats

WORKDIR /source
RUN --mount=type=bind,target=/source,rw \
    python -m venv /opt/nearfar \
    && /opt/nearfar/bin/pip install --no-cache-dir -c requirements.lock ".[${EXTRAS}]"

# openTSNE built from source, and numba's threads, need OpenMP's library.
FROM python:3.11-slim
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 nearfar
COPY --from=build /opt/nearfar /opt/nearfar
COPY deploy/dask.yaml /etc/dask/nearfar.yaml

# Prefect unpacks its UI into its own package unless it has another folder.
ENV PATH=/opt/nearfar/bin:$PATH \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY=false \
    DO_NOT_TRACK=1 \
    PREFECT_UI_STATIC_DIRECTORY=/tmp/prefect-ui

USER 1000:1000
WORKDIR /home/nearfar
CMD ["nearfar", "--help"]
