"""One client's values at a site, and the steps that it may ask for."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from foretell.backends.federated import wire
from foretell.backends.federated.privacy import (
    SENT,
    UNIFORM,
    SiteOperand,
    labels_of,
    require_release,
)
from foretell.backends.federated.wire import Body, Json, MalformedError, Message
from foretell.backends.federated.work import (
    MOST_NODES,
    Work,
    parsed_work,
    permitted,
    require_operands,
    results_of,
)
from foretell.backends.federated.worker.aggregates import require_enough_rows
from foretell.backends.federated.worker.columns import Columns
from foretell.backends.federated.worker.folder import Folder
from foretell.backends.federated.worker.values import SiteValue, Source
from foretell.backends.local import LocalBackend
from foretell.backends.reference import by_nodes
from foretell.errors import ScriptError
from foretell.ir.info import ELEMENT_BYTES, Info, matrix_info
from foretell.ir.spread import Level
from foretell.kernels.cplan import CPlan
from foretell.kernels.shapes import OperandCheck
from foretell.ops.operator import BareContext
from foretell.ops.values import Value, describe, is_dense, is_matrix
from foretell.settings import Settings
from foretell.support.lazy import np

_BYTES_FOR_A_NAME = 1000
"""What it costs to keep any value, so that the cap also bounds their number."""
_COPIES_OF_A_NODE = 16
"""A kernel's scratch and partial totals, in rows."""


class Answer:
    """The answer to one request, with what the owner's log says of it."""

    def __init__(self) -> None:
        self.values: list[object] = []
        self.body: Body = []
        self.done: list[str] = []
        self.released: list[Json] = []

    def add(self, what: str, kept: SiteValue) -> None:
        """The only way by which an element leaves the site."""
        require_release(kept.label)
        self.values.append(wire.encoded(kept.value, self.body))
        shape = [int(x) for x in getattr(kept.value, "shape", ())]
        names = sorted({x.label.data_set for x in kept.sources})
        self.released.append({"result_of": what, "shape": shape, "from": names})


class Session:
    def __init__(self, folder: Folder, most_bytes: float, threads: int) -> None:
        self._folder = folder
        self._most_bytes = most_bytes
        self._contexts = {
            x: BareContext(Settings(threads=threads, strict_math=x)) for x in (False, True)
        }
        self._values: dict[int, SiteValue] = {}
        self._held = 0.0

    @property
    def room(self) -> float:
        return self._most_bytes - self._held

    def clear(self) -> None:
        self._values, self._held = {}, 0.0

    def take_drops(self, steps: Sequence[object]) -> None:
        """Runs only the drops of a failed request, as its client will not send them again."""
        for step in steps:
            if (
                isinstance(step, dict)
                and type(name := step.get("drop")) is int
                and name in self._values
            ):
                self._drop(name)

    def take(self, step: object, request: Message, answer: Answer) -> None:
        match step:
            case {"drop": name}:
                self._drop(name)
            case {"get": name}:
                answer.done.append("get")
                answer.add("get", self._named(name))
            case {"open": str(path), "turned": bool(transposed), "as": name}:
                answer.done.append(f"open {path[:200]}")
                answer.values.append(self._open(path, transposed, name))
            case {"run": work, "in": operands, "as": names, **rest}:
                work = parsed_work(work, rest.get("constants", []))
                answer.done.append(what := work if isinstance(work, str) else "kernel")
                results = self._run(work, operands, rest.get("strict") is True, request)
                names = wire.listed(names, "the results", MOST_NODES)
                if len(names) != len(results):
                    raise MalformedError("a step must name each of its results")
                for name, result in zip(names, results, strict=True):
                    if name is None:
                        answer.add(what, result)
                        self._require_room(sum(map(len, answer.body)))
                    else:
                        self._keep(name, result)
            case _:
                raise MalformedError("a step must be one of open, run, get and drop")

    def _open(self, path: str, transposed: bool, name: object) -> Json:
        """The site holds its data sets for all clients, so they do not count against the cap."""
        matrix, label = self._folder.open(path, transposed)
        source = Source(label, Columns(matrix, int(transposed)))
        self._keep(name, SiteValue(matrix, label, 0.0, frozenset([source])))
        info = describe(matrix)
        is_told = info.sparse and label.level is not Level.PRIVATE
        return {
            "shape": info.shape,
            "density": float(f"{info.density:.2g}") if is_told else None,
            "level": label.level.value,
            "min_rows": label.min_rows,
            "data_set": label.data_set,
        }

    def _run(self, work: Work, entries: object, strict: bool, request: Message) -> list[SiteValue]:
        operands, taken = [], float(request.size)
        for entry in wire.listed(entries, "the operands", MOST_NODES):
            operands.append(operand := self._operand(entry, request, taken))
            taken += operand.bytes * (operand.label is UNIFORM)
        if isinstance(work, str):
            require_operands(work, len(operands))
        return self._applied(work, operands, strict, taken)

    def _applied(
        self, work: Work, operands: Sequence[SiteValue], strict: bool, taken: float
    ) -> list[SiteValue]:
        values = [x.value for x in operands]
        infos = [describe(x) for x in values]
        # Without their counts of non-zeros, so that no refusal depends on protected elements.
        shapes = [matrix_info(x.rows, x.cols) if x.is_matrix else x for x in infos]
        expected = _checked_results(work, values, shapes)
        labels = labels_of(
            work, [SiteOperand(x, y.label) for x, y in zip(shapes, operands, strict=True)]
        )
        if labels[0].level is Level.PRIVATE:
            # Nobody will see its elements, and computing them could show through errors or time.
            blanks = [np.broadcast_to(0.0, x.shape or (1, 1)) for x in expected]
            return [SiteValue(x, labels[0]) for x in blanks]
        is_protected = not all(x.label.is_public for x in operands)
        reduces_protected = is_protected and any(x.is_public for x in labels)
        self._require_room(taken + _needed_bytes(work, infos, reduces_protected))
        if reduces_protected and isinstance(work, CPlan):
            # A fused kernel would not show the terms of its totals.
            return list(by_nodes(work, operands, lambda x: partial(self._node, x, strict)))
        try:
            with np.errstate(all="ignore"):
                results = self._computed(work, values, strict)
        except ScriptError:
            if not is_protected:
                raise
            raise ScriptError(
                "the operator failed on protected values, so the details cannot be shown"
            ) from None
        if reduces_protected and isinstance(work, str):
            with np.errstate(all="ignore"):
                require_enough_rows(work, operands, results[0])
        sources = frozenset[Source]().union(*[x.sources for x in operands])
        pairs = zip(map(_on_its_own, results), labels, strict=True)
        return [SiteValue(x, label, describe(x).bytes, sources) for x, label in pairs]

    def _node(self, name: str, strict: bool, *operands: SiteValue | float) -> SiteValue:
        given = [x if isinstance(x, SiteValue) else SiteValue(x, SENT) for x in operands]
        return self._applied(name, given, strict, 0.0)[0]

    def _computed(self, work: Work, operands: Sequence[Value], strict: bool) -> Sequence[Value]:
        context = self._contexts[strict]
        if isinstance(work, CPlan):
            return LocalBackend(context).prepare(work)(*operands)
        return [permitted()[work].bind(context)(*operands)]

    def _operand(self, entry: object, request: Message, taken: float) -> SiteValue:
        match entry:
            case {"ref": name}:
                return self._named(name)
            case {"fill": [rows, cols, float(number)]}:
                shape = wire.count(rows, "rows"), wire.count(cols, "columns")
                self._require_room(taken + (size := shape[0] * shape[1] * ELEMENT_BYTES))
                return SiteValue(np.full(shape, number), UNIFORM, size)
        return SiteValue(request.value(entry), SENT)

    def _named(self, name: object) -> SiteValue:
        if wire.count(name, "a name") not in self._values:
            raise ScriptError(f"this client has no value {name} here")
        assert isinstance(name, int)
        return self._values[name]

    def _keep(self, name: object, kept: SiteValue) -> None:
        # The privacy rule follows rows through matrices, and a scalar would slip past it.
        if not is_matrix(kept.value):
            raise MalformedError("only matrices stay at a site")
        self._drop(name)
        self._require_room(kept.bytes + _BYTES_FOR_A_NAME)
        self._values[wire.count(name, "a name")] = kept
        self._held += kept.bytes + _BYTES_FOR_A_NAME

    def _drop(self, name: object) -> None:
        if kept := self._values.pop(wire.count(name, "a name"), None):
            self._held -= kept.bytes + _BYTES_FOR_A_NAME

    def _require_room(self, needed: float) -> None:
        if needed > self.room:
            raise ScriptError(
                f"out of memory: this needs {needed / 1e6:,.1f} MB beside {self._held / 1e6:,.1f} "
                f"MB in use, and the site allows a client {self._most_bytes / 1e6:,.1f} MB"
            )


def _checked_results(work: Work, values: Sequence[Value], shapes: Sequence[Info]) -> list[Info]:
    try:
        if isinstance(work, CPlan):
            OperandCheck(work).rows_and_columns(values)
        results = results_of(work, shapes)
    except Exception:  # a rule may fail in any way on operands that no compiler would give it
        raise MalformedError("the operands do not fit the operator") from None
    if not all(x.is_scalar or (x.is_matrix and x.shape) for x in results):
        raise MalformedError(
            "a site cannot run an operator whose result's size depends on the data"
        )
    return results


def _needed_bytes(work: Work, operands: Sequence[Info], is_taken_apart: bool) -> float:
    if not isinstance(work, CPlan):
        operator = permitted()[work]
        result = operator.infer(operands)
        return result.bytes + operator.cost(result, *operator.admit(operands)).scratch
    if is_taken_apart or any(x.sparse for x in operands):  # then each node is a matrix
        work = work._replace(outputs=tuple(at for at, x in enumerate(work.nodes) if x.inputs))
    scratch = _COPIES_OF_A_NODE * ELEMENT_BYTES * sum(x.width for x in work.nodes)
    return scratch + sum(x.bytes for x in results_of(work, operands))


def _on_its_own(value: Value) -> Value:
    """Copies a view, which would keep memory alive that the cap does not count."""
    is_part = is_dense(value) and getattr(value.base, "nbytes", 0) > value.nbytes
    return value.copy() if is_part else value
