"""Sizes of input files, from their metadata."""

from __future__ import annotations

import os
from typing import NamedTuple

from foretell import catalog
from foretell.errors import ResourceError, ScriptError
from foretell.ir.hops import Hop, literal
from foretell.ir.info import Info
from foretell.ops.diagnosis import located
from foretell.settings import Settings


class FileFact(NamedTuple):
    """What a plan assumes of a file."""

    operands: tuple[Info, ...]
    info: Info | None
    sites: Settings | None = None
    """For a federated matrix: how its sites are reached."""

    def still_holds(self) -> bool:
        if self.sites is not None:
            return _ask_sites(self.operands, self.sites) == self.info
        return _peek(self.operands) == self.info


class FileSizes:
    """Sees the hops in program order. A file that the program may have written is unknown."""

    def __init__(self, *, trusted: bool = True, settings: Settings | None = None) -> None:
        """Without `settings`, no federated site is asked."""
        self._settings = settings
        self.facts: dict[tuple[Info, ...], FileFact] = {}
        self.written: frozenset[str | None] = frozenset() if trusted else frozenset({None})
        """The paths that may have been written. None stands for any file."""

    def visit(self, hop: Hop) -> Hop:
        if hop.op == "read":
            return self._read(hop)
        if hop.op == "federated" and self._settings is not None:
            return self._federated(hop)
        if hop.op == "write":
            path = hop.inputs[1].info.value
            self.written |= {os.path.realpath(path) if _is_path(path) else None}
        elif hop.op in ("<eval>", "<evalList>"):
            self.written |= {None}
        return hop

    def _read(self, hop: Hop) -> Hop:
        operands = tuple(operand.info for operand in hop.inputs)
        path = operands[0].value
        if not _is_path(path) or self._may_be_written(os.path.realpath(path)):
            return hop
        if operands not in self.facts:
            try:
                found = _peek(operands, self._settings.memory if self._settings else None)
            except ResourceError as error:
                raise located(error, hop.origin, operands) from None
            self.facts[operands] = FileFact(operands, found)
        info = self.facts[operands].info
        if info is None:
            return hop
        own = info._replace(pattern=hop.span.focus) if info.sparse else info
        return Hop(hop.op, _with_format(hop), hop.origin, own, info)

    def _federated(self, hop: Hop) -> Hop:
        assert self._settings is not None
        operands = tuple(operand.info for operand in hop.inputs)
        if operands not in self.facts:
            try:
                info = _ask_sites(operands, self._settings)
            except ScriptError as error:
                raise located(error, hop.origin, operands) from None
            self.facts[operands] = FileFact(operands, info, self._settings)
        info = self.facts[operands].info
        return hop if info is None else Hop(hop.op, hop.inputs, hop.origin, info, info)

    def _may_be_written(self, path: str) -> bool:
        # By prefix, to cover a part of a folder and a file's metadata.
        return any(x is None or path.startswith(x) or x.startswith(path) for x in self.written)


def _is_path(value: object) -> bool:
    return isinstance(value, str) and "\0" not in value


def _peek(operands: tuple[Info, ...], budget: float | None = None) -> Info | None:
    from foretell.io.operators import peek

    try:
        return peek(*catalog.operator("read").admit(operands), budget=budget)
    except ResourceError:
        raise
    except ScriptError:
        return None  # the read reports it, if it is reached


def _ask_sites(operands: tuple[Info, ...], settings: Settings) -> Info | None:
    """The info from a federated matrix's sites. No plan can do without it, so failures raise."""
    from foretell.backends.federated.access import Access
    from foretell.backends.federated.matrix import opened
    from foretell.backends.federated.traffic import metered
    from foretell.ops.planning.federated import FEDERATED, known_federation

    known = known_federation(*FEDERATED.admit(operands))
    with metered():  # apart from the run's own traffic
        return opened(known, Access.of(settings)).info if known else None


def _with_format(hop: Hop) -> tuple[Hop, ...]:
    """A read's inputs with the file's format filled in, since its cost depends on that."""
    from foretell.io.operators import stored_format

    read = catalog.operator("read")
    position = [parameter.name for parameter in read.parameters].index("format")
    found = stored_format(*read.admit([operand.info for operand in hop.inputs]))
    if found is None or not hop.inputs[position].info.is_absent:
        return hop.inputs
    return (*hop.inputs[:position], literal(found, hop.span), *hop.inputs[position + 1 :])
