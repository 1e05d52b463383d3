"""The definition of an operator: all that foretell knows about it, in one place."""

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
from foretell.ops.outlines import outline_of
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
_MOST_OUTLINES = 512


class Effect(Enum):
    NONE = "none"
    OBSERVES = "observes"
    """Depends on the outside: it keeps its order and is never shared, but may go if unused."""
    ACTS = "acts"
    """Changes the outside: it keeps its order and always runs."""


class Context(Protocol):
    """The running program, as kernels see it."""

    @property
    def settings(self) -> Settings: ...

    def print(self, text: str) -> None:
        """Write a line of the script's output."""

    def warn(self, text: str) -> None:
        """Tell the user something, once, apart from the script's output."""

    def call(self, scope: str, name: str, arguments: ListValue) -> Value:
        """The list of results of the function that `name` means in the source file `scope`."""


class BareContext:
    """For kernels that run outside any program, and so have no effect but a warning."""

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
    """Scripts cannot call it by this name."""
    variadic: bool = False
    """The last parameter takes any number of arguments; at least one, unless it has a default."""
    forms: Mapping[int, tuple[str, ...]] = MappingProxyType({})
    """For some numbers of positional arguments, the parameters meant, if not the first ones."""
    results: int = 1
    """With more than one, the kernel returns a tuple and the rule a `results_info`."""

    def parameter_at(self, position: int) -> Parameter:
        return self.parameters[min(position, len(self.parameters) - 1)]


class Builder(Protocol):
    def __call__(self, op: str, *operands: Hop | Scalar | None) -> Hop:
        """A hop for an operator, given all its operands in order."""


class Macro(Builtin):
    """A builtin that stands for other operators. For DML, it hides an operator of the same name."""

    expand: Callable[..., Hop]
    """Takes a Builder and then a hop for each parameter. Sizes and types are not yet known."""


def _is_foldable(value: Scalar | None) -> bool:
    return len(value) <= _LONGEST_FOLDED_STRING if type(value) is str else value is not None


def _may_lead_to_much(operand: Value) -> bool:
    """As a side of a result, or as a factor of an outer product."""
    if type(operand) is int:
        return operand >= _SHORTEST_LONG_SIDE
    return max(getattr(operand, "shape", ()), default=0) >= _SHORTEST_LONG_SIDE


class Operator(Builtin):
    rule: Callable[..., Info]
    """From the operands' infos to the result's. It raises for operands that are certain to be
    wrong, and is the one place for such checks: it also runs on the real operands."""
    kernel: Kernel
    """The reference kernel. It may assume that the rule accepted its operands."""
    cost: CostRule
    partition: PartitionRule = unsplittable
    fusion: FusionRole | None = None
    role: Role | None = None
    """Of an operator on arrays."""
    function: str = ""
    """Of an operator on arrays: what a kernel computes its elements with, or reduces them with."""
    effect: Effect = Effect.NONE
    self_checking: bool = False
    """For hot operators: the kernel gets unconverted operands, and raises something for any that
    the rule would refuse. The rule then runs only to word the error."""
    shortcut: Kernel | None = None
    """Tried first in an optimized run, on unchecked operands. It gives None unless they are of a
    usual kind that the rule is certain to accept."""
    specialize: Callable[..., Kernel | None] | None = None
    """Given the operands' infos, perhaps a quicker kernel that holds for all such operands."""
    shared_axis: Callable[..., int | None] | None = None
    """Given the operands' infos, an axis along which threads may cut the first and the result."""
    in_place: Kernel | None = None
    """The kernel for when the first operand is dense, and nothing else refers to it."""
    needs_context: bool = False
    """The kernel takes a Context before its operands."""
    runs_program: bool = False
    """The kernel may run other operators through `Context.call`, which keep to the budget."""
    fills_dense: bool | Callable[..., bool] = False
    """From dense operands it is certain to make a new dense matrix, and to write every page.
    A function tells that from the operands' infos."""
    indexes: bool = False
    """It reads or writes a range of its first operand, and claims the copies that it makes."""
    text_length: Callable[..., float] | None = None
    """The most characters that it makes, from a list of the most that each operand holds and then
    their infos. By default, a result that may hold strings has all of theirs together."""
    ignores_elements: bool = False
    """It only passes matrices on or asks their size, so they may lie anywhere."""
    measures: bool = False
    """It gives a length of its operand."""
    moves_entries: bool = False
    """The same, but only if the first operand is a list."""
    mirror: str | None = None
    """The operator that gives the transposed result from the transposed operand."""
    accumulates: str | None = None
    """For a scan down the columns of a matrix: the elementwise function that joins two rows."""
    calls_blas: bool = False
    """It makes BLAS set up the buffers that its threads then keep."""
    sized_by_data: bool = False
    """The result's shape may depend on element values, so what follows is planned after it runs."""
    sized_by: Callable[..., Sequence[int]] | None = None
    """Given the operands' infos, the positions of the scalars that may set the result's shape.
    By default, any may."""
    expected: Callable[..., Info] | None = None
    """Where the rule leaves sizes open: from the real operands' infos, those to make room for."""
    isolated: bool = False
    """No work may move across it."""
    shown_as: tuple[str, str] | None = None
    """SystemDS's names for its hop and its instruction."""
    spelled: str | None = None
    """For an internal one: how a report or a trace shows it, with {0} for an operand."""
    frame_form: str | None = None
    """The operator that stands in for this one when the first operand is a frame, as
    "module.NAME" under `ops.frames`. It is loaded when a frame first turns up."""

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
        """None if it depends on a first operand of which nothing is known."""
        if self.frame_form is None:
            return self
        if operands[0].kind is Kind.UNKNOWN:
            return None
        return self.on_frames if operands[0].kind is Kind.FRAME else self

    def is_indifferent(self, first: Kind, operands: int) -> bool:
        """Whether it leaves all elements alone. A variadic one joins those of a lone list."""
        joins_elements = self.variadic and operands == 1
        return self.ignores_elements or (
            self.moves_entries and first is Kind.LIST and not joins_elements
        )

    def size_setters(self, operands: Sequence[Hop]) -> Sequence[Hop]:
        """Those whose values the result's shape may depend on."""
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
        """The reference kernel, ready to take any operands. Telling it the kind of the first
        operand saves a test at each call."""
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
            outline = outline_of(operands) if remembers else None
            if outline not in accepted:
                self.rule(*self.admit([describe(operand) for operand in operands]))
                if len(accepted) >= _MOST_OUTLINES:
                    accepted.clear()
                if outline is not None:
                    accepted.add(outline)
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
        """For a kernel that runs this one's inside it, where the guard does not see that."""
        if any(map(_may_lead_to_much, operands)):
            infos = [describe(x) for x in operands]
            work = self.cost(result := self.infer(infos), *self.admit(infos))
            claim(0 if work.claims else result.bytes + work.scratch + work.rare_scratch)

    def converted(self, position: int, operand: Value) -> Value:
        convert = self.parameter_at(position).accepts.convert
        return convert(operand) if convert and is_scalar(operand) else operand
