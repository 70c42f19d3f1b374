import os
import subprocess
import sys

import pytest

# A container of one core and 3 GiB under cgroup v1, as seen from inside, in a mount namespace of its own.
CONTAINER = """
mount -t tmpfs none /sys/fs/cgroup
cd /sys/fs/cgroup
mkdir cpu,cpuacct memory
ln -s cpu,cpuacct cpu
echo 100000 | tee cpu/cpu.cfs_quota_us > cpu/cpu.cfs_period_us
echo 3221225472 > memory/memory.limit_in_bytes
exec "$@"
"""
SIZES = """
from nearfar.dr_tasks.executor import Threads
from nearfar.flows.runtime.local_cluster import local_size

size = local_size()
print(Threads().cores, size.workers, size.fit_cores, size.memory)
"""


def test_a_containers_limits_size_the_threads_of_embed_and_the_local_cluster():
    trial = "unshare --mount mount -t tmpfs none /sys/fs/cgroup"
    if subprocess.run(trial, shell=True, capture_output=True).returncode:
        pytest.skip("needs the right to make a mount namespace")
    command = ["unshare", "--mount", "sh", "-ec", CONTAINER, "sh", sys.executable, "-c", SIZES]
    env = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    printed = subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout
    assert list(map(int, printed.split())) == [1, 1, 1, int(0.9 * 3 * 2**30)]
