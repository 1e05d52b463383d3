"""Connects PyTorch to the dry run when the script first imports it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, NoReturn

from foretell.frontends.scripts.dry_run.operations.simulator import Simulator
from foretell.frontends.scripts.dry_run.run import Run

HOW_TO_INSTALL = 'install PyTorch beside foretell, as the extra does: pip install ".[torch]"'


class TorchImportHook:
    """A module finder that stays installed until PyTorch has been imported."""

    def __init__(
        self, run: Run, simulator: Simulator, ask_for_rates: Callable[[str], NoReturn]
    ) -> None:
        """`ask_for_rates` takes PyTorch's version, and ends this attempt."""
        self._run, self._simulator, self._ask_for_rates = run, simulator, ask_for_rates

    def start(self) -> None:
        if sys.modules.get("torch") is None:
            sys.meta_path.insert(0, self)
            return
        self._run.hooks.importing(())
        self._connect(was_loaded=True)
        self._run.hooks.imported()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "torch":
            return None
        sys.meta_path.remove(self)
        try:
            spec: Any = find_spec(name)
        finally:
            sys.meta_path.insert(0, self)
        if spec is not None and spec.origin is not None and spec.submodule_search_locations:
            execute = spec.loader.exec_module

            def execute_and_connect(module: Any) -> None:
                del spec.loader.exec_module
                execute(module)
                sys.meta_path.remove(self)
                self._connect(was_loaded=False)

            spec.loader.exec_module = execute_and_connect
        return spec

    def _connect(self, *, was_loaded: bool) -> None:
        run, version = self._run, str(sys.modules["torch"].__version__)
        with run.bookkeeping():
            from foretell.frontends.scripts.dry_run.tensors.preloading import preload
            from foretell.frontends.torch.stored_rates import stored_rates

            rates = run.job.torch_rates or stored_rates(version) or self._ask_for_rates(version)
            preload(run)
            from foretell.frontends.scripts.dry_run.tensors.session import Session

            run.tensors = Session(run, self._simulator, rates, was_loaded=was_loaded)
