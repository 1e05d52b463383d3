"""The entry point of the child process that makes the dry run of a script or a module."""

from __future__ import annotations

import importlib
import sys
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import ast


def _main() -> None:
    from foretell.runtime.resources import resident_bytes

    python = time.process_time(), resident_bytes()

    import pickle

    from foretell.cost.machine import Startup
    from foretell.frontends.scripts.command import run_as_main
    from foretell.frontends.scripts.dry_run.confinement import confined

    with open(sys.argv[1], "rb") as file:
        job, command = pickle.load(file)
    confinement = confined(job, int(sys.argv[2]))
    start = time.perf_counter()
    importlib.import_module("numpy")
    # NumPy would itself have loaded most of Python's modules that the sandbox has loaded.
    numpy = Startup(time.perf_counter() - start, resident_bytes() - python[1])

    from foretell.forecast.external import Place
    from foretell.frontends.scripts.dry_run.child import Child

    child = Child(job, confinement, is_call=False)
    run = child.run

    def rewrite(tree: ast.Module, path: str) -> ast.Module:
        run.importing_since = None
        run.main = path if command.is_module and sys.argv[0] == path else run.main
        with run.bookkeeping():
            return run.program.rewrite(tree, path)

    def run_script() -> None:
        run_as_main(command, rewrite)
        for name in (x for x in command.followed if "." in x or x not in sys.modules):
            text = f"--follow {name} has no effect: the script imports no such top-level package"
            run.assume(name, text, Place("", 0))

    child.simulate(run_script, Startup(*python), numpy)


_main()
