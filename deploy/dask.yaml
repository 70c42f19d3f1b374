# Dask's settings for a scheduler and workers that run nearfar.
distributed:
  # Dask's watch over itself, which by default takes several percent of a core in every process.
  admin:
    tick:
      interval: 2s
      cycle: 10s
    system-monitor:
      interval: 5s
      gil:
        enabled: false
  deploy:
    # Else SLURM's job is cancelled if its worker is restarting 15 s after any of its deaths.
    lost-worker-timeout: 1000000000  # seconds
  scheduler:
    active-memory-manager:
      start: false  # a step frees its own arguments and results
    allowed-failures: 1  # after two deaths nearfar itself finds out which task is to blame
    worker-ttl: null  # a long fit may delay heartbeats
  worker:
    daemon: false
    profile:
      enabled: false
    # nearfar's tasks plan their own memory, and Dask cannot spill what a running task holds: a paused
    # worker would never resume.
    memory:
      target: false
      spill: false
      pause: false
      monitor-interval: 500ms
  nanny:
    pre-spawn-environ:
      # Unset, so that both follow the worker's OMP_NUM_THREADS.
      MKL_NUM_THREADS: null
      OPENBLAS_NUM_THREADS: null
      # Dask's own value returns every freed array to the system.
      MALLOC_TRIM_THRESHOLD_: 67108864
      MALLOC_MMAP_THRESHOLD_: 33554432
      MALLOC_ARENA_MAX: 2
