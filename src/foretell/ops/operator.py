"""`Operator`, which holds everything that foretell knows about one operation."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from types import MappingProxyType
from typing import Any, Protocol

from foretell.errors import InternalError
from foretell.ir.hops import Hop
from foretell.ir.info import ELEMENT_TYPE_OF, UNKNOWN, Info, Kind, Scalar, constant
from foretell.ops.claims import claim
from foretell.ops.fusion_roles import FusionRole
from foretell.ops.operand_keys import operands_key
from foretell.ops.parameters import Parameter
from foretell.ops.partition import PartitionRule, unsplittable
from foretell.ops.roles import Role
from foretell.ops.values import ListValue, Value, describe, is_frame, is_scalar
from foretell.ops.work import CostRule
from foretell.settings import Settings
from foretell.support.lazy import cached_property
from foretell.support.records import Record

Kernel = Callable[..., Value]

MOST_ELEMENTS_BY_SHORTCUT = 4096
"""Beyond this, the checks that a shortcut skips cost little beside the work."""
_LONGEST_FOLDED_STRING = 10_000
_SHORTEST_LONG_SIDE = 512
_MOST_ACCEPTED_KEYS = 512


class Effect(Enum):
    NONE = "none"
    OBSERVES = "observes"
    """Reads outside state. It keeps its order and is never shared, but is removed if unused."""
    ACTS = "acts"
    """Changes outside state. It keeps its order and always runs."""


class Context(Protocol):
    """The running program, as kernels see it."""

    @property
    def settings(self) -> Settings: ...

    def print(self, text: str) -> None:
        """Write a line of the script's output."""

    def warn(self, text: str) -> None:
        """Tell the user something, once, apart from the script's output."""

    def call(self, scope: str, name: str, arguments: ListValue) -> Value:
        """Calls the function `name`, as seen from the source file `scope`, and lists its
        results."""


class BareContext:
    """The context of a kernel that runs outside any program. It can only warn."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def print(self, text: str) -> None:
        raise InternalError("only a program can print")

    def warn(self, text: str) -> None:
        print(f"warning: {text}", file=sys.stderr)

    def call(self, scope: str, name: str, arguments: ListValue) -> Value:
        raise InternalError("only a program can call a function")


class Builtin(Record):
    """Something that DML can call."""

    name: str
    parameters: tuple[Parameter, ...]
    aliases: tuple[str, ...] = ()
    internal: bool = False
    """Whether it is hidden from scripts."""
    variadic: bool = False
    """The last parameter takes any number of arguments; at least one, unless it has a default."""
    forms: Mapping[int, tuple[str, ...]] = MappingProxyType({})
    """By number of positional arguments, the parameters that they fill, if not the first ones."""
    results: int = 1
    """With more than one, the kernel returns a tuple and the rule a `results_info`."""

    def parameter_at(self, position: int) -> Parameter:
        return self.parameters[min(position, len(self.parameters) - 1)]


class Builder(Protocol):
    def __call__(self, op: str, *operands: Hop | Scalar | None) -> Hop:
        """A hop for an operator, given all its operands in order."""


class Macro(Builtin):
    """A builtin that expands to other operators. In DML it hides an operator of the same name."""

    expand: Callable[..., Hop]
    """Takes a Builder and then a hop for each parameter. Sizes and types are not yet known."""


def _is_foldable(value: Scalar | None) -> bool:
    return len(value) <= _LONGEST_FOLDED_STRING if type(value) is str else value is not None


def _may_give_large_result(operand: Value) -> bool:
    """Whether an operand could make a result large: as a length, or in an outer product."""
    if type(operand) is int:
        return operand >= _SHORTEST_LONG_SIDE
    return max(getattr(operand, "shape", ()), default=0) >= _SHORTEST_LONG_SIDE


class Operator(Builtin):
    rule: Callable[..., Info]
    """The size rule, from the operands' infos to the result's. It raises for operands that are
    certainly wrong, and is the only place for such checks: it also runs on the real operands."""
    kernel: Kernel
    """The reference kernel. It may assume that the rule accepted its operands."""
    cost: CostRule
    partition: PartitionRule = unsplittable
    fusion: FusionRole | None = None
    role: Role | None = None
    """The kind of work that an operator on arrays does."""
    function: str = ""
    """For an operator on arrays, the elementwise function that it applies or reduces with."""
    effect: Effect = Effect.NONE
    self_checking: bool = False
    """For hot operators: the kernel gets unconverted operands, and raises some exception for any
    that the rule would reject. The rule then runs only to give the message."""
    shortcut: Kernel | None = None
    """A fast path that an optimized run tries first, on unchecked operands. It returns None unless
    they are of a common kind that the rule certainly accepts."""
    specialize: Callable[..., Kernel | None] | None = None
    """Given the operands' infos, returns a faster kernel for all such operands, or None."""
    shared_axis: Callable[..., int | None] | None = None
    """Given the operands' infos, an axis along which threads may split operand 0 and the result."""
    in_place: Kernel | None = None
    """A kernel that overwrites the first operand, if that is dense and nothing else refers to
    it."""
    needs_context: bool = False
    """The kernel takes a Context before its operands."""
    runs_program: bool = False
    """The kernel may run other operators through `Context.call`, which keep to the budget."""
    fills_dense: bool | Callable[..., bool] = False
    """Whether dense operands always give a new dense matrix, with every page written. It may be a
    function of the operands' infos."""
    indexes: bool = False
    """Whether it reads or writes a range of its first operand. It claims any copies itself."""
    text_length: Callable[..., float] | None = None
    """Bounds the characters in the result, given a list of such bounds for the operands and then
    their infos. By default, a result that may hold strings is bounded by their sum."""
    ignores_elements: bool = False
    """Whether it only passes matrices on or asks their size, so that they may be anywhere."""
    gives_length: bool = False
    """Whether it returns a length of its operand, as `nrow` does."""
    moves_entries: bool = False
    """Like `ignores_elements`, but only when the first operand is a list."""
    mirror: str | None = None
    """The operator that gives the transposed result from the transposed operand."""
    accumulates: str | None = None
    """For a scan down the columns of a matrix: the elementwise function that joins two rows."""
    calls_blas: bool = False
    """Whether it calls BLAS, which allocates buffers that its threads then keep."""
    sized_by_data: bool = False
    """The result's shape may depend on element values, so what follows is planned after it runs."""
    sized_by: Callable[..., Sequence[int]] | None = None
    """Given the operands' infos, the positions of the scalars that may set the result's shape.
    By default, any may."""
    expected: Callable[..., Info] | None = None
    """If the rule leaves sizes unknown: from the real operands' infos, the result to expect."""
    is_barrier: bool = False
    """Whether no work may be moved across it."""
    shown_as: tuple[str, str] | None = None
    """SystemDS's names for its hop and its instruction."""
    template: str | None = None
    """How reports and traces show an internal operator, with {0}, {1}... for its operands."""
    frame_form: str | None = None
    """The operator that replaces this one when the first operand is a frame, as "module.NAME" under
    `ops.frames`. It is imported on first use."""

    def __post_init__(self) -> None:
        if self.frame_form is not None:
            self._delegate("cost", first_operand_at=1)
            self._delegate("partition", first_operand_at=0)

    @cached_property
    def on_frames(self) -> Operator:
        assert self.frame_form is not None
        module, name = self.frame_form.split(".")
        form: Operator = getattr(importlib.import_module(f"foretell.ops.frames.{module}"), name)
        return form

    def _delegate(self, rule_name: str, first_operand_at: int) -> None:
        own = getattr(self, rule_name)

        def either(*infos: Info) -> Any:
            takes_frame = infos[first_operand_at].kind is Kind.FRAME
            return (getattr(self.on_frames, rule_name) if takes_frame else own)(*infos)

        object.__setattr__(self, rule_name, either)

    def _form_for(self, operands: Sequence[Info]) -> Operator | None:
        """This operator or its frame form, or None if the first operand's kind is unknown."""
        if self.frame_form is None:
            return self
        if operands[0].kind is Kind.UNKNOWN:
            return None
        return self.on_frames if operands[0].kind is Kind.FRAME else self

    def reads_no_elements(self, first: Kind, operands: int) -> bool:
        """Whether a call reads no elements. A variadic operator does read those of a lone list."""
        joins_elements = self.variadic and operands == 1
        return self.ignores_elements or (
            self.moves_entries and first is Kind.LIST and not joins_elements
        )

    def size_setters(self, operands: Sequence[Hop]) -> Sequence[Hop]:
        """The operands whose values may determine the result's shape."""
        if self.sized_by is None:
            return operands
        return [operands[at] for at in self.sized_by(*[x.info for x in operands])]

    def admit(self, operands: Sequence[Info]) -> list[Info]:
        if (form := self._form_for(operands)) is not self:
            return form.admit(operands) if form else list(operands)
        owner = "this operation" if self.internal and self.name[0] == "<" else self.name
        return [self.parameter_at(at).admit(x, at, owner) for at, x in enumerate(operands)]

    def infer(self, operands: Sequence[Info]) -> Info:
        """The result's info, with its value where that follows from constants."""
        if (form := self._form_for(operands)) is not self:
            return form.infer(operands) if form else UNKNOWN
        admitted = self.admit(operands)
        result = self.rule(*admitted)
        if (
            result.is_scalar
            and result.value is None
            and self.effect is Effect.NONE
            and not self.needs_context
            and all(x.is_absent or _is_foldable(x.value) for x in admitted)
        ):
            value = self.kernel(*[x.value for x in admitted])
            if _is_foldable(value):
                return constant(value)
        return result

    def bind(self, context: Context, first: Kind = Kind.UNKNOWN) -> Kernel:
        """The reference kernel, with its operand checks. Passing the kind of the first operand
        saves a test on each call."""
        own = self._checked_kernel(context)
        if self.frame_form is None or first not in (Kind.FRAME, Kind.UNKNOWN):
            return own

        def either(*operands: Value) -> Value:
            return (self.on_frames.bind(context) if is_frame(operands[0]) else own)(*operands)

        return either

    def _checked_kernel(self, context: Context) -> Kernel:
        leading = (context,) if self.needs_context else ()
        kernel = self.kernel
        if self.self_checking:
            return (lambda *operands: kernel(context, *operands)) if leading else kernel

        accepted: set[object] = set()
        remembers = self.effect is Effect.NONE
        shortcut = self.shortcut if context.settings.optimize else None
        converts = [x.accepts.convert for x in self.parameters]
        converts_any = any(converts)

        def checked(*operands: Value) -> Value:
            if shortcut is not None and (result := shortcut(*operands)) is not None:
                return result
            key = operands_key(operands) if remembers else None
            if key not in accepted:
                self.rule(*self.admit([describe(operand) for operand in operands]))
                if len(accepted) >= _MOST_ACCEPTED_KEYS:
                    accepted.clear()
                if key is not None:
                    accepted.add(key)
            if not converts_any:
                return kernel(*leading, *operands)
            if len(operands) > len(converts):
                return kernel(*leading, *[self.converted(*x) for x in enumerate(operands)])
            pairs = zip(converts, operands, strict=False)
            return kernel(
                *leading, *[f(x) if f and type(x) in ELEMENT_TYPE_OF else x for f, x in pairs]
            )

        return checked

    def claim_room(self, *operands: Value) -> None:
        """Claims this operator's memory, for a kernel that calls it out of the guard's sight."""
        if any(map(_may_give_large_result, operands)):
            infos = [describe(x) for x in operands]
            work = self.cost(result := self.infer(infos), *self.admit(infos))
            claim(0 if work.claims else result.bytes + work.scratch + work.rare_scratch)

    def converted(self, position: int, operand: Value) -> Value:
        convert = self.parameter_at(position).accepts.convert
        return convert(operand) if convert and is_scalar(operand) else operand
