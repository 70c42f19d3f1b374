# From the checkout's root: docker build -f deploy/Dockerfile -t nearfar:0.1.0 .
FROM python:3.11-slim

# Add `features` for the pretrained encoders. It brings PyTorch, which is several GB.
ARG EXTRAS=s3,formats

WORKDIR /source
RUN --mount=type=bind,target=/source,rw \
    pip install --no-cache-dir -c requirements.lock ".[${EXTRAS}]" \
    && useradd --create-home --uid 1000 nearfar
COPY deploy/dask.yaml /etc/dask/nearfar.yaml

# Prefect unpacks its UI into its own package unless it has another folder.
ENV PREFECT_SERVER_ANALYTICS_ENABLED=false \
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY=false \
    DO_NOT_TRACK=1 \
    PREFECT_UI_STATIC_DIRECTORY=/tmp/prefect-ui

USER 1000:1000
WORKDIR /home/nearfar
CMD ["nearfar", "--help"]
