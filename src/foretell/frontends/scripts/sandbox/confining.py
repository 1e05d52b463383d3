"""Sets up the parts of the sandbox."""

from __future__ import annotations

import os
import resource
import signal
import sys
from collections.abc import Sequence

from foretell.frontends.scripts.sandbox import file_calls, inherited, kernel, libraries
from foretell.frontends.scripts.sandbox.overlay import LARGEST_FILE, Overlay
from foretell.frontends.scripts.sandbox.writes import Writes

STDERR = "stderr"
"""The file in the scratch folder that receives standard error. Standard output is dropped."""

# Caches that Python code keeps, as matplotlib's and Numba's, stay where they are: the script then
# finds what a real run would find, and the overlay takes what it adds.
_FOLDER_VARIABLES = (
    *("TMPDIR", "TMP", "TEMP", "SQLITE_TMPDIR", "JOBLIB_TEMP_FOLDER"),
    *("CUDA_CACHE_PATH", "CUPY_CACHE_DIR", "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"),
)


def confine(scratch: str, *, keep: Sequence[int] = (), enforce: bool = True) -> Writes:
    """Confines this process and its children permanently. Call this once, from the only thread.

    `scratch` is an empty folder, and `keep` are descriptors to leave alone. Without `enforce`,
    writers in C and other programs are not stopped. An `OSError` means that there is no sandbox.
    """
    scratch = os.path.realpath(scratch)
    overlay = Overlay(scratch)
    inherited.unshare_mappings()
    inherited.replace_descriptors(overlay, os.path.join(scratch, STDERR), keep)
    _limit_files()
    _use_scratch(os.path.join(scratch, "tmp"))
    if enforce:
        kernel.restrict(scratch)
    writes = Writes(overlay)
    file_calls.redirect(overlay)
    libraries.adapt(overlay)
    sys.addaudithook(libraries.network_hook(writes))
    return writes


def _limit_files() -> None:
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    limits = [x for x in resource.getrlimit(resource.RLIMIT_FSIZE) if x != resource.RLIM_INFINITY]
    largest = min([LARGEST_FILE, *limits])
    resource.setrlimit(resource.RLIMIT_FSIZE, (largest, largest))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def _use_scratch(folder: str) -> None:
    os.mkdir(folder)
    os.environ.update(dict.fromkeys(_FOLDER_VARIABLES, folder))
    os.environ.update(PYTHONDONTWRITEBYTECODE="1", MPLBACKEND="agg")  # no display can be reached
    sys.dont_write_bytecode = True
    if tempfile := sys.modules.get("tempfile"):
        vars(tempfile)["tempdir"] = None
