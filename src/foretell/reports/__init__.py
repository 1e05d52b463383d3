"""Read-only views of a compiled program, and SystemDS's `Explain` over them.

Those are the public names. The other reports are reached through `Plan` and the command line.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from foretell.lineage.history import LineageItem
    from foretell.reports.levels.explain import (
        count_distributed_operations,
        display,
        explain,
        explain_cplan,
        explain_degree_of_parallelism,
        explain_function_call_graph,
        explain_hops,
        explain_memo,
        explain_memory_budget,
    )
    from foretell.reports.levels.explain_types import ExplainCounts, ExplainType
    from foretell.reports.levels.lineage import explain_lineage_items
    from foretell.reports.levels.lines import indentation
    from foretell.reports.views.parts import (
        CandidateView,
        CNodeView,
        CPlanView,
        FunctionView,
        HopView,
        InstructionView,
        OperandView,
        ProgramBlockView,
        RuntimeProgramView,
        SourceView,
        StatementBlockView,
        ValueView,
    )
    from foretell.reports.views.program import ProgramView

__all__ = [
    "CNodeView",
    "CPlanView",
    "CandidateView",
    "ExplainCounts",
    "ExplainType",
    "FunctionView",
    "HopView",
    "InstructionView",
    "LineageItem",
    "OperandView",
    "ProgramBlockView",
    "ProgramView",
    "RuntimeProgramView",
    "SourceView",
    "StatementBlockView",
    "ValueView",
    "count_distributed_operations",
    "display",
    "explain",
    "explain_cplan",
    "explain_degree_of_parallelism",
    "explain_function_call_graph",
    "explain_hops",
    "explain_lineage_items",
    "explain_memo",
    "explain_memory_budget",
    "indentation",
]

# Loaded at first use, so that a run that needs one report does not import them all.
_MODULES = (
    "levels.explain_types",
    "levels.lines",
    "views.parts",
    "views.program",
    "levels.explain",
    "levels.lineage",
)


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'foretell.reports' has no attribute {name!r}")
    from importlib import import_module

    modules = (vars(import_module(f"{__name__}.{module}")) for module in _MODULES)
    return next(module[name] for module in modules if name in module)


def __dir__() -> list[str]:
    return __all__
