"""Run a study on workers that are SLURM jobs. Needs dask-jobqueue.

A job that ends, at its wall time or otherwise, is replaced. Options that are not listed here go to
`nearfar run`, such as --wait, for how long to wait in the queue.
"""

import argparse
import getpass
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

SETTINGS = Path(__file__).resolve().with_name("dask.yaml")
POLL = 20  # seconds between looks at the queue


def seconds_of(walltime: str) -> int:
    """SLURM's forms: M, M:S, H:M:S, D-H, D-H:M and D-H:M:S."""
    if not re.fullmatch(r"(\d+-)?\d+(:\d+){0,2}", walltime):
        raise ValueError(walltime)
    days, _, clock = walltime.rpartition("-")
    parts = [int(part) for part in clock.split(":")]
    units = (3600, 60, 1) if days or len(parts) == 3 else (60, 1)
    return 86400 * int(days or 0) + sum(part * unit for part, unit in zip(parts, units, strict=False))


def replace_ended_jobs(cluster: Any, jobs: int) -> None:
    submitted = {name: job.job_id for name, job in list(cluster.workers.items()) if job.job_id}
    query = ["squeue", "--noheader", "--format=%i", "--name=nearfar", f"--user={getpass.getuser()}"]
    queue = subprocess.run(query, capture_output=True, text=True)
    if queue.returncode:  # the controller is busy, and the next look will tell
        return
    if ended := [name for name, job in submitted.items() if job not in queue.stdout.split()]:
        print(f"  Replacing SLURM job {', '.join(submitted[name] for name in ended)}", file=sys.stderr)
        cluster.sync(cluster.scale_down, ended)
        cluster.scale(jobs=jobs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("study", metavar="STUDY.toml")
    parser.add_argument("--jobs", type=int, default=4, help="workers, one to a job (%(default)s)")
    parser.add_argument("--cores", type=int, default=8, help="of each worker (%(default)s)")
    parser.add_argument("--memory", default="32GiB", help="of each worker (%(default)s)")
    parser.add_argument("--walltime", type=seconds_of, default="04:00:00", help="of each job (%(default)s)")
    parser.add_argument("--queue", help="the partition")
    parser.add_argument("--account", help="to charge")
    parser.add_argument("--interface", required=True, help="of the cluster's inner network, such as ib0")
    parser.add_argument("--script", action="store_true", help="print a worker's job script, and stop")
    asked, rest = parser.parse_known_args()

    # A worker leaves before SLURM would kill it, so that Dask blames none of its tasks.
    minutes = max(1, -(-asked.walltime // 60))
    margin = min(300, 15 * minutes)
    lifetime = ["--lifetime", f"{60 * minutes - margin}s", "--lifetime-stagger", f"{margin // 4}s"]
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the jobs are cancelled

    # Dask reads its settings when it is imported, and SLURM passes the environment on to the jobs.
    os.environ["DASK_CONFIG"] = str(SETTINGS)
    from dask_jobqueue import SLURMCluster

    with SLURMCluster(
        job_name="nearfar",
        queue=asked.queue,
        account=asked.account,
        walltime=str(minutes),
        memory=asked.memory,
        job_cpu=asked.cores,
        cores=1,  # one task at a time, on all of the job's cores
        processes=1,
        job_script_prologue=[f"export NEARFAR_CORES={asked.cores} OMP_NUM_THREADS={asked.cores}"],
        worker_extra_args=["--no-dashboard", "--dashboard-address", "127.0.0.1:0", *lifetime],
        death_timeout=300,
        interface=asked.interface,
        # Nodes are shared, so every connection needs this run's own certificate. The jobs read it from
        # files in the current folder, which only their owner can open.
        security=True,
        shared_temp_directory=str(Path.cwd()),
        scheduler_options={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        if asked.script:
            print(cluster.job_script())
            return 0
        cluster.scale(jobs=asked.jobs)
        certificates = {
            "DASK_DISTRIBUTED__COMM__TLS__CA_FILE": cluster.security.tls_ca_file,
            "DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT": cluster.security.tls_client_cert,
            "DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY": cluster.security.tls_client_key,
        }
        command = ["nearfar", "run", asked.study, "--scheduler", cluster.scheduler_address, *rest]
        with subprocess.Popen([sys.executable, "-m", *command], env=os.environ | certificates) as driver:
            try:
                while True:
                    with suppress(subprocess.TimeoutExpired):
                        return driver.wait(POLL)
                    replace_ended_jobs(cluster, asked.jobs)
            except KeyboardInterrupt:
                with suppress(subprocess.TimeoutExpired):  # a Ctrl-C has reached the driver too
                    return driver.wait(POLL / 4)
                driver.terminate()
                return driver.wait()


if __name__ == "__main__":
    sys.exit(main())
