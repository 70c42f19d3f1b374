"""Run a study on workers that are SLURM jobs. Needs dask-jobqueue.

Options that are not listed here go to `nearfar run`.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

SETTINGS = Path(__file__).resolve().with_name("dask.yaml")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("study", metavar="STUDY.toml")
    parser.add_argument("--jobs", type=int, default=4, help="workers, one to a job (%(default)s)")
    parser.add_argument("--cores", type=int, default=8, help="of each worker (%(default)s)")
    parser.add_argument("--memory", default="32GiB", help="of each worker (%(default)s)")
    parser.add_argument("--walltime", default="04:00:00", help="of each job (%(default)s)")
    parser.add_argument("--queue", help="the partition")
    parser.add_argument("--account", help="to charge")
    parser.add_argument("--interface", required=True, help="of the cluster's inner network, such as ib0")
    parser.add_argument("--script", action="store_true", help="print a worker's job script, and stop")
    asked, rest = parser.parse_known_args()

    # Dask reads its settings when it is imported, and SLURM passes the environment on to the jobs.
    os.environ["DASK_CONFIG"] = str(SETTINGS)
    from dask_jobqueue import SLURMCluster

    with SLURMCluster(
        job_name="nearfar",
        queue=asked.queue,
        account=asked.account,
        walltime=asked.walltime,
        memory=asked.memory,
        job_cpu=asked.cores,
        cores=1,  # one task at a time, on all of the job's cores
        processes=1,
        job_script_prologue=[f"export NEARFAR_CORES={asked.cores} OMP_NUM_THREADS={asked.cores}"],
        worker_extra_args=["--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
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
        return subprocess.call([sys.executable, "-m", *command], env=os.environ | certificates)


if __name__ == "__main__":
    sys.exit(main())
