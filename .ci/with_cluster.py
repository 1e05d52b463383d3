"""Runs a command beside two Dask workers. In its arguments, {address} becomes their scheduler's."""

import os
import subprocess
import sys
from contextlib import closing

from foretell.backends.blocks.dask.local import LocalCluster

with closing(LocalCluster(workers=2, threads=1, memory=2_000_000_000)) as cluster:
    command = [word.replace("{address}", cluster.address) for word in sys.argv[1:]]
    sys.exit(
        subprocess.run(command, env=os.environ | cluster.client_environment, check=False).returncode
    )
