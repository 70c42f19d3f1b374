# From this folder, with PREFECT_API_URL set: prefect deploy --all
# The work pool's workers need nearfar installed. The study travels as the parameter, so nothing is pulled.
name: nearfar
pull: []

deployments:
  - name: digits
    entrypoint: nearfar.flows.flow.run_study
    work_pool:
      name: nearfar
    schedules:
      - cron: "0 3 * * *"
        timezone: UTC
    # A tick that comes while the last one still runs is dropped.
    concurrency_limit:
      limit: 1
      collision_strategy: CANCEL_NEW
    parameters:
      # The keys of a study file. Add `scheduler` to join a Dask cluster.
      study:
        name: digits
        store: s3://maps/digits
        retention: {keep_last: 7}
        sources:
          - path: digits
        methods:
          - method: pca
          - method: tsne
            floors: {trustworthiness: 0.95}
