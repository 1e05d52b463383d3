"""Computes and explains nodes, through a cache of plans by structure."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from itertools import count
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from foretell.errors import ResourceError, UsageError
from foretell.frontends.arrays.graph import Graph, general_info
from foretell.frontends.arrays.history import still_needed, worth_keeping
from foretell.frontends.arrays.missing_values import no_value
from foretell.frontends.arrays.nodes import ABSTRACT, CARRIED, CONTROL, Node
from foretell.frontends.arrays.positions import current_position, here
from foretell.frontends.exchange import unshared
from foretell.ir.hops import LITERAL
from foretell.ops.values import Value
from foretell.settings import Settings, forces_blocks

if TYPE_CHECKING:
    from foretell.execution.executable import Executable
    from foretell.execution.prepared import Prepared
    from foretell.frontends.arrays.outline import Outline
    from foretell.ir.info import Info
    from foretell.reports.plan import Plan
    from foretell.reports.summary.jit_call import JitCall

WRONG_PILOT = "for lazy arrays, pilot must be the result of the same code on smaller data"
_MOST_PLANS = 256
_uses = count()


class _Entry:
    """A cached plan. Its numbers are constants, except those that have differed between calls."""

    def __init__(self, graph: Graph, varying: frozenset[int], settings: Settings) -> None:
        self.varying = varying
        self.last_use = next(_uses)
        self.constants = _constants(graph)
        self.codes = [x.called_at for x in graph.order]  # keeps the ids in the key valid
        values = self.values(graph)
        infos = {node: general_info(value) for node, value in values.items()}
        self.run = _prepared(graph, infos, settings)

    def values(self, graph: Graph) -> dict[Node, Value]:
        if not self.varying:
            return graph.values
        numbers = [graph.numbers[at] for at in sorted(self.varying)]
        return graph.values | {x: x.payload for x in numbers}


def _constants(graph: Graph) -> list[str]:
    return [repr(x.payload) for x in graph.numbers]


def input_names(leaves: Sequence[Node]) -> dict[Node, str]:
    """A name for each input: the user's own, if that is known and unique."""
    names: dict[Node, str] = {}
    for at, node in enumerate(leaves, 1):
        given = getattr(node.payload, "name", None) or "input"
        is_taken = given in names.values() or given.startswith(("input", "result"))
        names[node] = f"input{at}" if is_taken else given
    return names


def executable_for(
    graph: Graph,
    leaves: Sequence[Node],
    name: str,
    settings: Settings,
    outline: Outline | None = None,
) -> Executable:
    """Compiles the graph into a program whose inputs are the leaves."""
    called_at = (
        next((x.called_at for x in reversed(graph.order) if x.called_at), None)
        or current_position()
    )
    # The compiler is slow to import, so it waits until here.
    from foretell.execution.executable import Executable
    from foretell.frontends.arrays.translation import translate

    program = translate(graph, input_names(leaves), name, called_at, outline)
    return Executable(program, settings, in_process=True)


def _prepared(graph: Graph, inputs: Mapping[Node, Info], settings: Settings) -> Prepared:
    from foretell.execution.prepared import Prepared

    return Prepared(executable_for(graph, [*inputs], "compute", settings), [*inputs.values()])


_entries: dict[object, _Entry] = {}


def evaluate(roots: Sequence[Node], settings: Settings, *, cutting: bool = False) -> list[Value]:
    """Computes the roots. The values share no memory with each other, an input or a kept value."""
    graph = Graph(roots, rereads=settings.lineage)
    _require_values(graph)
    if graph.is_federated and not cutting:
        roots = (graph := _collecting(graph)).roots
    graph.require_unchanged_operands()
    kept = [] if settings.lineage else still_needed(graph) if cutting else worth_keeping(graph)
    if forces_blocks(settings):  # a cached file would lie in this process
        kept = [x for x in kept if x.op != "read"]
    if further := [x for x in kept if x not in roots]:
        graph = Graph([*roots, *further])
    try:
        entry = _entry(graph, settings)
        inputs = [*entry.values(graph).values()]
        results = entry.run(*inputs)
    except ResourceError:
        if cutting or not further:
            raise
        for node in further:  # they do not fit in memory, and can be recomputed
            node.was_held = False
        return evaluate(roots, settings)
    for node in graph.order:
        node.was_computed = True
    if kept:
        by_node = dict(zip(graph.roots, results, strict=True))
        for node in kept:
            node.keep(by_node[node])
            inputs.append(by_node[node])
    return [] if cutting else unshared(results[: len(roots)], inputs)


def evaluate_alone(graph: Graph, settings: Settings) -> Sequence[Value]:
    """Computes the graph without keeping any value or marking any node."""
    _require_values(graph)
    graph.require_unchanged_operands()
    entry = _entry(graph, settings)
    return entry.run(*entry.values(graph).values())


def _collecting(graph: Graph) -> Graph:
    """Collects the roots in the plan, so that a private result is refused before any work."""
    return Graph([x if x.op == "write" else Node("<collected>", (x,)) for x in graph.roots])


def kept_value(root: Node, settings: Settings) -> Value:
    """Computes a node's value, and keeps it in the node. A federated value stays at its sites."""
    if (value := root.value) is None:
        # Return it inside a list, since a plan assumes that a returned matrix is collected.
        entry = _entry(graph := Graph([Node("<list>", (Node(LITERAL), root))]), settings)
        graph.require_unchanged_operands()
        (listed,) = entry.run(*entry.values(graph).values())
        root.keep(value := listed.items[0])
    return value


def _entry(graph: Graph, settings: Settings) -> _Entry:
    """The cached plan for a graph, or a new one. Threads that race here only compile twice."""
    key = graph.key(), settings
    entry = _entries.get(key)
    varying = entry.varying if entry else frozenset()
    if entry and (constants := _constants(graph)) != entry.constants:
        pairs = enumerate(zip(constants, entry.constants, strict=True))
        varying = varying.union([at for at, (new, old) in pairs if new != old])
    if entry is None or varying != entry.varying:
        entry = _entries[key] = _Entry(graph, varying, settings)
        by_last_use = sorted(_entries.copy().items(), key=lambda pair: pair[1].last_use)
        for stale, _ in by_last_use[:-_MOST_PLANS]:
            _entries.pop(stale, None)
    entry.last_use = next(_uses)
    return entry


def is_computable(graph: Graph) -> bool:
    return not (graph.parameters or _is_inside_a_loop(graph))


def _is_inside_a_loop(graph: Graph) -> bool:
    bound = {x for node in graph.order if node.op == CONTROL for x in node.payload.carried}
    return any(node.op == CARRIED and node not in bound for node in graph.order)


def _require_values(graph: Graph, given: Container[Node] = ()) -> None:
    if ABSTRACT not in [x.depth for x in graph.roots]:
        return
    if lacking := [x.payload for x in graph.parameters if x not in given]:
        raise no_value(lacking[0].name and f"the argument {lacking[0].name}")
    if _is_inside_a_loop(graph):
        raise no_value("the state of a loop")


def is_run(level: str, options: Mapping[str, Any]) -> bool:
    """Whether `explain` runs the plan."""
    return bool(options.get("analyze")) or "recompile" in str(level)


def outlined(
    graph: Graph, name: str, settings: Settings, outline: Outline
) -> tuple[Executable, dict[str, Info]]:
    """The executable for a report, and the infos of its inputs."""
    infos = [*map(general_info, graph.values.values()), *[x.payload.info for x in graph.parameters]]
    executable = executable_for(graph, [*graph.values, *graph.parameters], name, settings, outline)
    return executable, dict(zip(executable.program.main.parameters, infos, strict=True))


def explain_after_pilot(
    small: Graph | None,
    time_limit: float | None,
    graph: Graph,
    settings: Settings,
    level: str,
    **options: Any,
) -> Plan:
    if small is None:
        return explain(graph, settings, level, **options)
    from foretell.reports.pilots.traced import AsGiven, analysed

    def pilot(_: None, analyze: bool) -> Plan:
        return explain(small, settings, "plan", analyze=analyze)

    with analysed(AsGiven(), pilot, options["learn_from"], time_limit) as runs:
        options["learn_from"] = runs
        return explain(graph, settings, level, **options)


def explain(
    graph: Graph,
    settings: Settings,
    level: str,
    name: str = "compute",
    inputs: Mapping[Node, Callable[[], Value]] = MappingProxyType({}),
    outline: Outline | None = None,
    call: JitCall | None = None,
    **options: Any,
) -> Plan:
    """The report on a graph. `inputs` give the parameters their values if the plan is run, and
    `options` are those of `Program.explain`."""
    if not (graph.roots or call):
        raise here(UsageError("there is no lazy array to explain; make one with ft.asarray"))
    runs = is_run(level, options)
    if runs or _is_inside_a_loop(graph):
        _require_values(graph, inputs)
    graph = _collecting(graph) if graph.is_federated else graph
    values = [*graph.values.values(), *[inputs[x]() if runs else None for x in graph.parameters]]
    from foretell.frontends.arrays.outline import Outline
    from foretell.reports import explaining

    executable, infos = outlined(graph, name, settings, outline or Outline())
    return explaining.explain(executable, level, [*infos.values()], values, call=call, **options)
