"""Finds operators by name, loading each family on first use."""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from functools import cache

from foretell.errors import InternalError
from foretell.ops.operator import Builtin, Macro, Operator

# Searched in this order, so the families that most scripts need come first. Each Operator and
# Macro at the top level of one of these modules, or in a dict there, is part of the language.
_FAMILIES = (
    "ops.language.output",
    "ops.matrices.elementwise",
    "ops.matrices.logic",
    "ops.matrices.math_functions",
    "ops.matrices.casts",
    "ops.matrices.indexing",
    "ops.matrices.aggregates",
    "ops.linalg.products",
    "ops.matrices.generators",
    "ops.linalg.gram",
    "ops.linalg.plus_diagonal",
    "ops.linalg.product_diagonal",
    "ops.linalg.product_sum",
    "ops.matrices.reorg",
    "ops.matrices.random",
    "ops.language.lists",
    "ops.planning.fallback",
    "ops.matrices.shifted_lines",
    "io.operators",
    "ops.matrices.selection",
    "ops.matrices.grouping",
    "ops.matrices.cumulative",
    "ops.matrices.statistics",
    "ops.linalg.factorizations",
    "ops.matrices.bits",
    "ops.matrices.numpy_elements",
    "ops.matrices.numpy_indexing",
    "ops.matrices.distributions",
    "ops.linalg.fourier",
    "ops.linalg.einsum",
    "ops.nn.operators",
    "ops.frames.operators",
    "ops.frames.transforms.operators",
    "ops.core.conversions",
    "ops.core.elementwise",
    "ops.core.reductions",
    "ops.core.shapes",
    "ops.core.products",
    "ops.core.indexing",
    "ops.core.ordering",
    "ops.core.searching",
    "ops.core.reinterpreting",
    "ops.core.fourier",
    "ops.core.factorizations",
    "ops.planning.matrix_forms",
    "ops.planning.federated",
    "ops.planning.placing",
    "ops.planning.lineage",
    "ops.planning.python_steps",
    "ops.language.unsupported",
)


@cache
def _family(module: str) -> list[Builtin]:
    names = vars(importlib.import_module(f"foretell.{module}"))
    members = [x for name, x in names.items() if not name.startswith("__")]
    listed = [x for member in members if type(member) is dict for x in member.values()]
    defined = [member for member in (*members, *listed) if isinstance(member, Builtin)]
    return sorted(defined, key=lambda member: not isinstance(member, Macro))


def definitions(*, core_first: bool = False) -> Iterator[Builtin]:
    for module in sorted(_FAMILIES, key=lambda x: core_first and not x.startswith("ops.core.")):
        yield from _family(module)


@cache
def find_operator(name: str) -> Operator | None:
    # Lazy arrays use the operators in ops.core, so do not load every family listed before those.
    searched = definitions(core_first=name.startswith(("np.", "<as array>")))
    found = next((x for x in searched if x.name == name and isinstance(x, Operator)), None)
    if found is None and name.startswith("<") and name.endswith(">"):
        from foretell.ops.matrices.numpy_elements import derived

        return derived(name)
    return found


@cache
def operator(name: str) -> Operator:
    found = find_operator(name)
    if found is None:
        raise InternalError(f"there is no operator {name}")
    return found


@cache
def builtin(name: str) -> Builtin | None:
    """What a call of `name` means in DML."""
    return next((x for x in definitions() if name in _callable_names(x)), None)


def builtin_names() -> set[str]:
    return {name for definition in definitions() for name in _callable_names(definition)}


def _callable_names(definition: Builtin) -> tuple[str, ...]:
    return definition.aliases if definition.internal else (definition.name, *definition.aliases)
