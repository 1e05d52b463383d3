"""Prints a Slurm job for fit.dml, sized from the data's .mtd alone.

Usage: request.py DATA [MEMORY]. MEMORY is the most that a node has; with too little, the job is
streamed from disk.
"""

import math
import shlex
import sys
from pathlib import Path

import foretell as ft

THREADS = 16
SPARE_MEMORY = 1.25
SPARE_TIME = 2  # the node may be slower than this machine, or busy

script = Path(__file__).with_name("fit.dml")
arguments = {"data": sys.argv[1], "model": "weights.csv"}
node = ft.Settings(threads=THREADS, memory=sys.argv[2] if len(sys.argv) > 2 else "256GB")


def forecast(budget):
    return ft.compile(script, args=arguments, settings=node.replace(memory=budget)).explain()


# A run holds to --memory, so too low a forecast costs time, and not the job.
megabytes = math.ceil(min(SPARE_MEMORY * forecast(node.memory).peak_bytes, node.memory) / 1e6)
minutes = math.ceil(SPARE_TIME * forecast(megabytes * 1e6).seconds / 60)
words = [str(script), *(f"{name}={x}" for name, x in arguments.items())]
print(f"""\
#!/bin/sh
#SBATCH --cpus-per-task={THREADS}
#SBATCH --mem={megabytes}M
#SBATCH --time={minutes}
foretell run {shlex.join(words)} --threads {THREADS} --memory {megabytes}MB""")
