"""The entry and the exits of `void loop(ptr frame, ptr homes, ptr scratch)`.

The function is called with the GIL, releases it, and takes it back at intervals to handle signals.
"""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from typing import TYPE_CHECKING

from foretell.backends.cpu.loops.bindings import Binding, Bindings, Home, form_of
from foretell.backends.cpu.loops.code import Extent, LoopCode
from foretell.backends.cpu.loops.frame import (
    FUNCTION_NAME,
    PYTHON_FUNCTIONS,
    Entry,
    Exit,
    NativeSource,
)
from foretell.backends.cpu.loops.numbers import TYPE_OF, Number, Type
from foretell.ir.blocks import Block, For, While
from foretell.ir.info import Info
from foretell.runtime.native_loops import changed_by, read_by
from foretell.support.lazy import cached_property

if TYPE_CHECKING:
    from foretell.backends.cpu.loops.homes import Homes

INITIAL_FUEL = 10_000_000
"""The work between checks for signals, as `LoopCode.work` counts it."""
_ELEMENTS = {"boolean": bool, "integer": int, "double": float}


def home_for(name: str, info: Info) -> Home | None:
    """The home for a variable, or None if native code cannot hold such a value."""
    shape, is_dense = info.lengths, info.is_array or (info.is_matrix and not info.sparse)
    if not is_dense or shape is None or (info.is_matrix and 0 in shape) or info.dtype == "float16":
        return None
    return Home(name, shape, info.dtype or "float64", info.is_matrix)


class Border:
    resumes = True
    """Whether the program continues after a side exit, rather than starting again."""

    def __init__(self, code: LoopCode, root: For | While, *, calls: bool = True) -> None:
        """`calls` says whether the code may call reference kernels."""
        self._code = code
        self._root = root
        self.changed = changed_by(root)
        """The variables whose arrays may be overwritten."""
        self.open_loops: list[tuple[For | While, Sequence[Number]]] = []
        """The enclosing loops, each with its iteration number and any range."""
        self.iteration_work = 0.0
        """The work of one iteration of the root loop, as `LoopCode.work` counts it."""
        self._inputs, self._polls = ["ptr"], 0
        self._given: dict[str, Type | Home | None] = {}
        self._exits: list[Exit] = []
        team = self.input("ptr")
        code.team = team if code.threads > 1 else ""
        self._answer, *functions = (self.input("ptr") for _ in range(1 + len(PYTHON_FUNCTIONS)))
        self._release, self._acquire, self._check, self._call, self._forget = functions
        code.call_python = self._call_python if calls else None
        self._thread = code.value(f"call ptr {self._release}()")

    @cached_property
    def homes(self) -> Homes:
        from foretell.backends.cpu.loops.homes import Homes

        return Homes(self._code)

    def enter(self, entry: Mapping[str, Entry], either: Container[str]) -> Bindings:
        """The bindings at entry. The scalars in `either` may be integers or doubles."""
        planned = read_by(self._root)
        bindings = {
            name: self._either(x.info)
            if name in either
            else self._binding(name, x, planned.get(name))
            for name, x in entry.items()
        }
        self._given = {name: form.content for name, x in bindings.items() if (form := form_of(x))}
        return bindings

    def input(self, kind: str) -> str:
        pointer = self._code.advance("%frame", len(self._inputs))
        self._inputs.append(kind)
        if kind == "i1":
            return self._code.value(
                f"icmp ne i64 0, {self._code.value(f'load i64, ptr {pointer}')}"
            )
        return self._code.value(f"load {kind}, ptr {pointer}")

    def number(self, sample: float) -> Number:
        kind = TYPE_OF[type(sample)]
        return Number(kind, (self.input(kind.value[0]),), (sample, sample))

    def _either(self, actual: Info) -> Binding:
        registers, sample = tuple(map(self.input, Type.EITHER.value)), actual.value or 0
        return Binding(Number(Type.EITHER, registers, (sample, sample)))

    def _binding(self, name: str, entry: Entry, planned: Info | None) -> Binding:
        actual = entry.info
        if actual.is_scalar and actual.element_type.value in _ELEMENTS:
            return Binding(self.number(_ELEMENTS[actual.element_type.value](actual.value or 0)))
        if (home := home_for(name, actual)) is None:
            return Binding(None)
        if not home.shape:
            return self.homes.loaded(home, self._address())
        home = home._replace(strides=() if name in self.changed else entry.strides)
        address, extents = self._address(), self._extents(home, planned)
        self.homes.provide(home, address, extents, may_move=name in self.changed)
        return Binding(home)

    def _address(self) -> str:
        return self.input("ptr")

    def _extents(self, home: Home, planned: Info | None) -> tuple[Extent, ...]:
        """A home's lengths. Those that the plan leaves open are pinned only when needed."""
        extents = [Extent(self.input("i64"), x, (home.name, at)) for at, x in enumerate(home.shape)]
        sizes = dict(enumerate((planned and planned.axes) or ()))
        return tuple(
            self._code.pinned(x)
            if home.strides or 0 in home.shape or (at in sizes and sizes[at].exact is not None)
            else x
            for at, x in enumerate(extents)
        )

    def leave(self, block: Block | None, bindings: Bindings) -> None:
        code = self._code
        names = sorted(self.changed) if self.resumes or block is None else []
        forms = {x: form for x in names if (form := form_of(bindings.get(x)))}
        slots = [("i64", str(len(self._exits)))]
        slots += [(x.type.value[0], x.register) for _, state in self.open_loops for x in state]
        for name, form in forms.items():
            registers = [*zip(form.types, form.registers(code, bindings[name]), strict=True)]
            if isinstance(home := form.content, Home):
                if not home.shape:
                    self.homes.leave(home, bindings[name].held)
                place = "ptr", self.homes.place(home, code.places)
                registers = [place, *registers[len(registers) - form.slots + 1 :]]
            slots += registers
        for at, (kind, register) in enumerate(slots):
            if kind == "i1":
                kind, register = "i64", code.value(f"zext i1 {register} to i64")
            code.do(f"store {kind} {register}, ptr {code.advance('%frame', at)}")
        counting = tuple([(loop, len(state)) for loop, state in self.open_loops])
        self._exits.append(Exit(block, counting, forms, tuple([kind for kind, _ in slots])))
        code.jump("return")

    def consume_fuel(self, fuel: Number, work: float) -> Binding:
        """Deducts `work`, and checks for signals at zero. The code returns if a handler raises."""
        code = self._code
        self._polls += 1
        left = code.value(f"sub i64 {fuel.register}, {int(work) + 1}")
        before, (poll, resume, done) = code.block, code.labels("poll", "resume", "fuelled")
        code.likely_branch(code.value(f"icmp sgt i64 {left}, 0"), done, poll)
        code.start_block(poll)
        code.do(f"call void {self._acquire}(ptr {self._thread})")
        status = code.value(f"call i32 {self._check}()")
        code.likely_branch(code.value(f"icmp eq i32 {status}, 0"), resume, "finish")
        code.start_block(resume)
        code.value(f"call ptr {self._release}()")
        code.jump(done)
        code.start_block(done)
        refilled = code.value(f"phi i64 [{left}, %{before}], [{INITIAL_FUEL}, %{resume}]")
        return Binding(Number(Type.INTEGER, (refilled,), fuel.samples))

    @property
    def exit_count(self) -> int:
        """The number of side exits and checks for signals so far."""
        return len(self._exits) + self._polls

    def _call_python(self, number: int, words: str) -> None:
        code = self._code
        with code.at_entry():
            letters = code.value("alloca [3 x i8]")
        code.do(f'store [3 x i8] c"nn\\00", ptr {letters}')
        code.do(f"call void {self._acquire}(ptr {self._thread})")
        arguments = f"ptr {self._answer}, ptr {letters}, i64 {number}, ptr {words}"
        result = code.value(f"call ptr (ptr, ptr, ...) {self._call}({arguments})")
        (answered,) = code.labels("answered")
        code.likely_branch(code.value(f"icmp ne ptr {result}, null"), answered, "finish")
        code.start_block(answered)
        code.do(f"call void {self._forget}(ptr {result})")
        code.value(f"call ptr {self._release}()")

    def finish(self) -> NativeSource:
        code, homes = self._code, vars(self).get("homes")
        code.start_block("return")
        code.do(f"call void {self._acquire}(ptr {self._thread})")
        code.jump("finish")
        code.start_block("finish")
        home_bytes = homes.lay_out() if homes else 0
        source = code.source(FUNCTION_NAME, "ptr %frame, ptr %homes, ptr %scratch", ())
        if code.functions:
            from foretell.backends.cpu.loops.team import with_sharing

            source = with_sharing(source, code.functions)
        return NativeSource(
            source,
            self._given,
            self.changed,
            frozenset(code.pins),
            tuple(self._inputs),
            tuple(self._exits),
            home_bytes,
            code.scratch_bytes,
            tuple(code.signatures),
            tuple(code.calls),
            1 if code.calls or not code.functions else code.most_parts,  # BLAS needs the cores
            self.iteration_work,
            tuple(code.layouts),
        )
