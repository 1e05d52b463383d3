"""Reports modules and optimizers to the dry run, and disables PyTorch's compilers."""

from __future__ import annotations

from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.nn.modules.module import register_module_parameter_registration_hook
from torch.optim.optimizer import (
    _foreach_supported_types,
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)
from torch.utils import _foreach_utils

from foretell.frontends.scripts.dry_run.run import Run
from foretell.frontends.scripts.dry_run.tensors.charging import Charging
from foretell.frontends.scripts.dry_run.tensors.patching import wrap
from foretell.frontends.scripts.dry_run.tensors.scopes import OPTIMIZER
from foretell.frontends.scripts.dry_run.tensors.storages import GRADIENTS, PARAMETERS, STATE
from foretell.frontends.torch.tasks import tensors_in


class Networks:
    def __init__(self, run: Run, charging: Charging) -> None:
        self._run, self._charging = run, charging
        self._scopes, self._storages = charging.scopes, charging.storages
        self.parameters_made = 0

    def install(self) -> None:
        wrap(torch.nn.Module, "_call_impl", self._call)
        wrap(torch.nn.Module, "_apply", self._converted)
        register_module_parameter_registration_hook(self._registered)
        register_optimizer_step_pre_hook(lambda *_: self._scopes.enter(OPTIMIZER))
        register_optimizer_step_post_hook(self._after_step)
        for kinds in (_foreach_supported_types, _foreach_utils._foreach_supported_types):
            kinds.append(FakeTensor)
        wrap(torch, "compile", self._compiled)
        wrap(torch.nn.Module, "compile", lambda _, module, *__, **___: self._eager(module) and None)
        for name in ("script", "trace"):
            wrap(torch.jit, name, lambda _, code, *__, **___: self._eager(code))
        wrap(torch, "_nested_tensor_from_mask_left_aligned", lambda *_: False)
        wrap(torch, "set_num_threads", self._set_threads)
        wrap(torch, "get_num_threads", lambda _: self._charging.threads)

    def _call(self, original: Any, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        ledger, scopes = self._run.ledger, self._scopes
        ledger.pause()
        scopes.enter(scopes.path_of(module))
        ledger.resume()
        try:
            return original(module, *args, **kwargs)
        finally:
            scopes.leave()

    def _label(self, tensors: Any, purpose: str) -> None:
        for tensor in tensors_in(tensors):
            if not (tensor.is_meta or tensor.is_sparse or torch.nn.parameter.is_lazy(tensor)):
                self._storages.of(tensor).label.purpose = purpose

    def _registered(self, module: Any, name: str, parameter: Any) -> None:
        self.parameters_made += 1
        self._label([parameter], PARAMETERS)

    def _converted(self, original: Any, module: Any, *args: Any, **kwargs: Any) -> Any:
        original(module, *args, **kwargs)
        self._label(module.parameters(recurse=False), PARAMETERS)
        return module

    def _after_step(self, optimizer: Any, *_: Any) -> None:
        self._run.ledger.pause()
        self._scopes.leave()
        trained = [x for group in optimizer.param_groups for x in group["params"]]
        self._label([[*x.values()] for x in optimizer.state.values() if type(x) is dict], STATE)
        self._label([x.grad for x in trained], GRADIENTS)
        self._label(trained, PARAMETERS)
        self._run.ledger.resume()

    def _compiled(self, _: Any, model: Any = None, **__: Any) -> Any:
        return self._eager if model is None else self._eager(model)

    def _eager(self, code: Any) -> Any:
        if self._run.importing_since is None:
            text = "compiled code is forecast as it runs without the compiler, in eager mode"
            self._run.assume("eager", text)
        return code

    def _set_threads(self, _: Any, threads: int) -> None:
        self._charging.threads = max(1, min(threads, self._run.machine.threads))
