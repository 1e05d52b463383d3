"""`read` and `write`. The code that touches files loads only when it is needed."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from foretell.errors import ScriptError
from foretell.io.costs import read_cost, write_cost
from foretell.io.expectation import stated_info
from foretell.io.format_table import format_named
from foretell.io.options import Options, parse_options
from foretell.io.room import room_in
from foretell.ir.hops import Hop
from foretell.ir.info import NOTHING, UNKNOWN, Info, Kind
from foretell.ops.operator import Builder, Context, Effect, Macro, Operator
from foretell.ops.parameters import ANY, FLAG, NUMBER, TEXT, WHOLE, Accepts, Parameter
from foretell.ops.values import ListValue, Value

if TYPE_CHECKING:
    from foretell.blocked.store import Store
    from foretell.io.sampled_elements import SampledElements
    from foretell.io.sampling import Sample

_STRINGS = Accepts("a list of strings", frozenset({Kind.LIST, Kind.SCALAR}))
_BUDGET_FOR_A_THREAD = 150e6


def _optional(accepts: Accepts, *names: str) -> list[Parameter]:
    return [Parameter(name, accepts, None) for name in names]


_READ_OPTIONS = (
    *_optional(TEXT, "format", "data_type", "value_type"),
    *_optional(WHOLE, "rows", "cols", "nnz", "rows_in_block", "cols_in_block"),
    *_optional(FLAG, "header", "fill", "sparse"),
    *_optional(NUMBER, "default"),
    *_optional(_STRINGS, "naStrings", "schema"),
    *_optional(TEXT, "sep", "indSep", "decimal", "encoding"),
    *_optional(WHOLE, "skip", "footer", "labels"),
    *_optional(TEXT, "description", "author", "created"),
    *_optional(_STRINGS._replace(description="a list of names or numbers"), "columns"),
    *_optional(FLAG, "zero_based"),
)
_WRITE_OPTIONS = (
    *_optional(TEXT, "format", "sep", "indSep", "description"),
    *_optional(FLAG, "header", "sparse"),
    *_optional(WHOLE, "rows_in_block", "cols_in_block"),
)
# SystemDS accepts these too, though the value itself determines them.
_IDLE_WRITE_OPTIONS = _optional(ANY, "data_type", "value_type", "schema", "rows", "cols", "nnz")


def without_file_scheme(path: str) -> str:
    return re.sub("^file:(//)?(?=/)", "", path)


_PATH = Parameter("iofilename", TEXT._replace(convert=without_file_scheme))


def _options(parameters: Sequence[Parameter], values: Sequence[Value]) -> Options:
    plain = [list(x.items) if isinstance(x, ListValue) else x for x in values]
    return parse_options({p.name: x for p, x in zip(parameters, plain, strict=True)})


def _constant(operand: Info) -> Any:
    """The value of a scalar or of a list of scalars, or None."""
    if operand.items is None:
        return operand.value
    values = [item.value for item in operand.items]
    return None if None in values else values


def _known_options(parameters: Sequence[Parameter], operands: Sequence[Info]) -> Options:
    return _options(parameters, [_constant(operand) for operand in operands])


def _read_rule(path: Info, *operands: Info) -> Info:
    options = _known_options(_READ_OPTIONS, operands)
    if options.kind is None:
        return UNKNOWN  # a .mtd may say anything
    if options.kind is Kind.SCALAR and options.element_type is None:
        return Info(Kind.SCALAR)
    return stated_info(options, format_named(options.format) if options.format else None)


def _read(context: Context, path: str, *values: Value) -> Value:
    return read_in_blocks(context, None, path, *values)


def read_in_blocks(context: Context, store: Store | None, path: str, *values: Value) -> Value:
    from foretell.io.reading import read_value

    options = _options(_READ_OPTIONS, values)
    return read_value(path, options, context.warn, _threads(context), store, _room(context))


def _write_rule(value: Info, path: Info, *operands: Info) -> Info:
    _known_options(_WRITE_OPTIONS, operands)
    return NOTHING


def _write(context: Context, value: Value, path: str, *values: Value) -> None:
    from foretell.io.writing import write_value

    write_value(value, path, _options(_WRITE_OPTIONS, values), _threads(context), _room(context))


def _room(context: Context) -> float:
    return room_in(context.settings.memory)


def _threads(context: Context) -> int:
    """The threads that the budget allows. Each holds pieces of text, and scratch memory."""
    threads, budget = context.settings.thread_count, context.settings.memory
    return threads if budget is None else max(1, min(threads, int(budget / _BUDGET_FOR_A_THREAD)))


READ = Operator(
    name="read",
    parameters=(_PATH, *_READ_OPTIONS),
    rule=_read_rule,
    kernel=_read,
    cost=read_cost,
    effect=Effect.OBSERVES,
    needs_context=True,
    sized_by_data=True,
    expected=lambda *operands: expected(*operands),
    is_barrier=True,
    shown_as=("PRead", "read"),
)
WRITE = Operator(
    name="write",
    parameters=(Parameter("x", ANY), _PATH, *_WRITE_OPTIONS),
    rule=_write_rule,
    kernel=_write,
    cost=write_cost,
    effect=Effect.ACTS,
    needs_context=True,
    shown_as=("PWrite", "write"),
)


WRITE_CALL = Macro(
    name="write",
    parameters=(*WRITE.parameters, *_IDLE_WRITE_OPTIONS),
    expand=lambda build, *operands: build("write", *operands[: len(WRITE.parameters)]),
)


def _read_as(name: str, format_name: str) -> Macro:
    def expand(build: Builder, path: Hop, *options: Hop) -> Hop:
        return build("read", path, format_name, *options)

    return Macro(name=name, parameters=(_PATH, *_READ_OPTIONS[1:]), expand=expand)


READ_CSV = _read_as("read.csv", "csv")
READ_MM = _read_as("readMM", "mm")


def _constant_call(operands: Sequence[Info]) -> tuple[str, Options] | None:
    """The path and options of a read, if all of them are known and valid."""
    try:
        path, *rest = READ.admit(operands)
        if path.value is None or any(_constant(x) is None and not x.is_absent for x in rest):
            return None
        return path.value, _known_options(_READ_OPTIONS, rest)
    except ScriptError:
        return None


def peek(*operands: Info, budget: float | None = None) -> Info:
    """What is certain about a read's result, if its files do not change. No data is read."""
    from foretell.io.reading import peek_value

    call = _constant_call(operands)
    info = peek_value(*call, room_in(budget)) if call else UNKNOWN
    return READ.infer(operands) if info.kind is Kind.UNKNOWN else info


def sample(*operands: Info) -> Sample | None:
    """An estimate of a read's result, from a sample of the file."""
    from foretell.io.sampling import sample_file

    call = _constant_call(operands)
    return sample_file(*call) if call else None


def sampled_elements(operands: Sequence[Info], side: int) -> SampledElements:
    from foretell.io.sampled_elements import SampledElements, sample_elements

    call = _constant_call(operands)
    return sample_elements(*call, side) if call else SampledElements()


def expected(*operands: Info) -> Info:
    """What a read is likely to give."""
    certain = peek(*operands)
    sampled = None if certain.shape and not certain.is_frame else sample(*operands)
    if sampled is None:
        return certain
    if certain.shape:  # the shape does not tell how long a frame's strings are
        return certain._replace(element_bytes=sampled.expected.element_bytes)
    return sampled.expected


def stored_format(*operands: Info) -> str | None:
    """The format that a read would find, if that can be told."""
    from foretell.io.reading import peek_format

    call = _constant_call(operands)
    return peek_format(*call) if call else None
