"""Run in a fresh process: prints the seconds and bytes that each part of a start-up adds."""

from __future__ import annotations

import importlib
import os
import runpy
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout

SMALL_KERNELS = 4
_MATRIX = "X = matrix(seq(1, 1200), 300, 4)\n"
_KERNELS = "".join(
    f"while (FALSE) {{}}\nprint(sum(X * X {op} 2) + time())\nX = rev(X)\n" for op in "+-/<"
)


def _script(text: str, *flags: str) -> Callable[[], None]:
    def run() -> None:
        path = os.path.join(os.environ["FORETELL_CACHE_DIR"], "probe.dml")
        with open(path, "w", encoding="utf-8") as file:
            file.write(text)
        sys.argv = ["foretell", "run", path, *flags]
        with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere):
            try:
                runpy.run_module("foretell", run_name="__main__")
            except SystemExit as ending:
                if ending.code:
                    raise

    return run


def _imports(name: str) -> Callable[[], object]:
    return lambda: importlib.import_module(name)


def _load_sparse() -> None:
    importlib.import_module("foretell.support.lazy").sp.csr_array((1, 1))


def _first_arrow_string() -> None:
    arrow = importlib.import_module("pyarrow")
    arrow.array([""], arrow.string())


# In this order, each stage pays only for what the earlier ones have not loaded.
_STAGES: dict[str, Callable[[], object]] = {
    "interpreter": _script('print("hi")'),
    "dense_library": _script(
        _MATRIX + "for (i in 1:2) print(sum(t(X[1:200, ]) %*% X[1:200, 1] * i))"
    ),
    "random_library": _script("print(sum(rand(rows=9, cols=9)))"),
    "kernel_compiler": _script(_MATRIX + "print(sum(X * X * 2))", "--fusion", "always"),
    "kernels": _script(_MATRIX + _KERNELS, "--fusion", "always"),
    "file_library": _imports("pyarrow.compute"),
    "sparse_library": _load_sparse,
    "function_library": _imports("scipy.special"),
    "text_writer": _first_arrow_string,
}


def _main() -> None:
    from foretell.runtime.resources import resident_bytes

    held = 0.0
    for name, stage in _STAGES.items():
        start = time.perf_counter()
        stage()
        seconds, before, held = time.perf_counter() - start, held, resident_bytes()
        print(name, seconds, held - before, flush=True)
    os._exit(0)  # no run unloads all of these


if __name__ == "__main__":
    _main()
