# A study on a schedule, with its own Prefect server, Dask cluster and S3 storage. See docs/deploy.md.
name: nearfar

x-nearfar: &nearfar
  image: nearfar:0.1.0
  pull_policy: never  # `docker compose build` makes it
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# Not read from AWS_*, which may hold your real credentials.
x-keys: &keys
  AWS_ACCESS_KEY_ID: nearfar
  AWS_SECRET_ACCESS_KEY: ${STORAGE_SECRET:?set it in deploy/.env}

x-s3: &s3
  <<: *keys
  AWS_ENDPOINT_URL: http://storage:8333
  AWS_DEFAULT_REGION: us-east-1
  AWS_EC2_METADATA_DISABLED: "true"

x-health: &health
  interval: 5s
  timeout: 10s
  start_period: 2m

services:
  storage:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Only the S3 gateway asks for a key, so all else stays on the container's loopback.
    command: >-
      server -dir=/data -ip=127.0.0.1 -master.telemetry=false
      -master.volumePreallocate=false -master.volumeSizeLimitMB=1024 -volume.max=0
      -s3 -s3.ip.bind=0.0.0.0 -s3.port=8333 -s3.port.iceberg=0
    environment: *keys
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["storage:/data"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]

  buckets:
    <<: *nearfar
    restart: on-failure
    command:
      - python
      - -c
      - |
        import s3fs
        for bucket in ("photos", "maps"):
            s3fs.S3FileSystem().makedirs(bucket, exist_ok=True)
    environment: *s3
    depends_on:
      storage: {condition: service_healthy}

  prefect:
    <<: *nearfar
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: prefect server start --host 0.0.0.0 --port 4200
    environment:
      PREFECT_SERVER_API_AUTH_STRING: &login nearfar:${PREFECT_PASSWORD:?set it in deploy/.env}
      PREFECT_UI_API_URL: /api
      # In memory, a lease is lost with the server, while the slot that it holds stays taken for ever.
      PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE: prefect.server.concurrency.lease_storage.filesystem
    ports: ["127.0.0.1:4200:4200"]
    volumes: ["prefect:/home/nearfar"]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:4200/api/health')"]

  # Whoever reaches a Dask scheduler can run code on its workers, so no port of it is published.
  scheduler:
    <<: *nearfar
    command: dask scheduler --host 0.0.0.0 --port 8786 --no-dashboard --dashboard-address 127.0.0.1:0

  worker:
    <<: *nearfar
    command: >-
      dask worker tcp://scheduler:8786 --nthreads 1 --memory-limit ${WORKER_MEMORY:-4GiB}
      --no-dashboard --dashboard-address 127.0.0.1:0
    environment:
      <<: *s3
      NEARFAR_CORES: &cores ${WORKER_CORES:-1}
      OMP_NUM_THREADS: *cores
    deploy:
      replicas: ${WORKERS:-2}
    depends_on: [scheduler]

  study:
    <<: *nearfar
    command:
      - nearfar
      - schedule
      - /studies/${STUDY:-catalogue.toml}
      - --cron=${CRON:-0 3 * * *}
      - --scheduler=tcp://scheduler:8786
    environment:
      <<: *s3
      NEARFAR_STORE: s3://maps/store
      PREFECT_API_URL: http://prefect:4200/api
      PREFECT_API_AUTH_STRING: *login
      PREFECT_UI_URL: http://127.0.0.1:4200
    volumes: ["./studies:/studies:ro"]
    depends_on:
      buckets: {condition: service_completed_successfully}
      prefect: {condition: service_healthy}
      worker: {condition: service_started}

volumes:
  storage:
  prefect:
