"""Connects PyTorch to the dry run when the script first imports it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, NoReturn

from foretell.frontends.scripts.dry_run.operations.following import Following
from foretell.frontends.scripts.dry_run.run import Run

HOW_TO_INSTALL = 'install PyTorch beside foretell, as the extra does: pip install ".[torch]"'


class Joining:
    """A module finder that stays installed until PyTorch has been imported."""

    def __init__(
        self, run: Run, following: Following, ask_for_rates: Callable[[str], NoReturn]
    ) -> None:
        """`ask_for_rates` takes PyTorch's version, and ends this attempt."""
        self._run, self._following, self._ask_for_rates = run, following, ask_for_rates

    def start(self) -> None:
        if sys.modules.get("torch") is None:
            sys.meta_path.insert(0, self)
            return
        self._run.hooks.importing(())
        self._join(was_loaded=True)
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

            def execute_and_join(module: Any) -> None:
                del spec.loader.exec_module
                execute(module)
                sys.meta_path.remove(self)
                self._join(was_loaded=False)

            spec.loader.exec_module = execute_and_join
        return spec

    def _join(self, *, was_loaded: bool) -> None:
        run, version = self._run, str(sys.modules["torch"].__version__)
        with run.own_work():
            from foretell.frontends.scripts.dry_run.tensors.preloading import preload
            from foretell.frontends.torch.stored_rates import stored_rates

            rates = run.job.torch_rates or stored_rates(version) or self._ask_for_rates(version)
            preload(run)
            from foretell.frontends.scripts.dry_run.tensors.session import Session

            run.tensors = Session(run, self._following, rates, was_loaded=was_loaded)
