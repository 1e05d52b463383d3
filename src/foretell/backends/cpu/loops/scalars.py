"""Operators on scalars, with the types and the bits that their reference kernels give."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce

from foretell.backends.cpu.assembly import Index
from foretell.backends.cpu.element_math import VectorMath
from foretell.backends.cpu.lanes import Lanes
from foretell.backends.cpu.libm import through_libm
from foretell.backends.cpu.loops import numbers
from foretell.backends.cpu.loops.arithmetic import FALSE, TRUE
from foretell.backends.cpu.loops.code import LoopCode, UnsupportedError
from foretell.backends.cpu.loops.linear import LEAST, MOST
from foretell.backends.cpu.loops.numbers import Number, Type
from foretell.errors import ScriptError
from foretell.ir.info import DOUBLE, EXACT_INTEGERS, ElementType
from foretell.ops.fusion_roles import Elementwise
from foretell.ops.operator import Operator

Result = tuple[Type, tuple[str, ...]]
_EXACT_IN_ANY_FORM = frozenset({"fabs", "floor", "ceil", "trunc", "sqrt", "copysign", "fmod"})
_EXACT_AS_DOUBLES_BELOW = float(EXACT_INTEGERS)


def takes(operator: Operator, operands: Sequence[object]) -> bool:
    is_known = operator.name in FORMS or isinstance(operator.fusion, Elementwise)
    return is_known and all(isinstance(x, Number) for x in operands)


def apply(code: LoopCode, operator: Operator, operands: Sequence[Number]) -> Number:
    if operator.name in FORMS:
        kind, registers = FORMS[operator.name](code, *operands)
    elif operator.name in _ON_INTEGERS:
        kind, registers = _arithmetic(code, operator, operands)
    else:
        kind, registers = _on_doubles(code, operator, operands)
    if kind is Type.INTEGER and registers[0][0] != "%":
        return numbers.constant(int(registers[0]))
    code.work += operator.fusion.flops if isinstance(operator.fusion, Elementwise) else 1
    try:
        first, second = (operator.kernel(*[x.samples[at] for x in operands]) for at in (0, 1))
    except ScriptError:
        first, second = numbers.varying(code)
    return Number(kind, registers, (first, second))


# Doubles


class _ScalarMath(VectorMath):
    """Python's `math` calls libm too, so a recurrence gives the same bits compiled or not."""

    def call(self, function: str, *arguments: Lanes | float) -> Lanes:
        if function in _EXACT_IN_ANY_FORM:
            return super().call(function, *arguments)
        return through_libm(function, *map(self.lanes, arguments))


# A scalar's zero has a sign, which an element's has not. These differ from their elementwise form
# only in that.
_UNSIGNED_ZERO = frozenset({"floor", "ceil", "round", "sign", "%/%"})
_EXPRESSIONS: dict[str, Callable[..., Lanes]] = {
    "/": lambda m, x, y: x / y,
    "%/%": lambda m, x, y: m.call("trunc", x / y),
    "^": lambda m, x, y: x * x if y.known == 2 else m.call("pow", x, y),
    # Two choices in a row take half as long as one on two conditions.
    "pmin": lambda m, x, y: m.select(x != x, x, m.select(x < y, x, y)),
    "pmax": lambda m, x, y: m.select(x != x, x, m.select(x > y, x, y)),
}


def _as_lane(code: LoopCode, x: Number) -> Lanes:
    if x.is_constant:
        return Lanes.constant(code, 1, float(x.samples[0]))
    return Lanes(code, 1, code.value(f"bitcast double {numbers.double(code, x)} to <1 x double>"))


def _on_doubles(code: LoopCode, operator: Operator, operands: Sequence[Number]) -> Result:
    if not isinstance(operator.fusion, Elementwise):
        raise UnsupportedError
    expression = _EXPRESSIONS.get(operator.name) or operator.fusion.expression
    lane = expression(_ScalarMath(code, 1), *[_as_lane(code, x) for x in operands])
    lane = lane + 0.0 if operator.name in _UNSIGNED_ZERO else lane
    result = Number(Type.DOUBLE, (code.value(f"bitcast {lane.typed} to double"),), (0, 0))
    if operator.infer([DOUBLE] * len(operands)).element_type is ElementType.BOOLEAN:
        return Type.BOOLEAN, (numbers.boolean(code, result),)
    return Type.DOUBLE, result.registers


# Integers. Each function takes an i1 that says whether its result is wanted.


def _checked(name: str, code: LoopCode, wanted: str, x: Index, y: Index) -> Index:
    if name == "mul":
        total, corners = code.product(x, y), code.corners(x, y)
        if min(corners) >= LEAST and max(corners) <= MOST:
            return code.multiply(x, y)
    elif code.fits(total := code.linear(x).plus(code.linear(y), 1 if name == "add" else -1)):
        return (code.add if name == "add" else code.subtract)(x, y)
    pair = code.call("{i64, i1}", f"llvm.s{name}.with.overflow.i64", ("i64", x), ("i64", y))
    overflows = code.value(f"extractvalue {{i64, i1}} {pair}, 1")
    code.guard(code.value(f"xor i1 {overflows}, true"), wanted)
    result = f"extractvalue {{i64, i1}} {pair}, 0"
    if total is None or not total.terms or wanted != TRUE:
        return code.value(result)
    return code.exactly(total, result)


def _dividing(opcode: str, code: LoopCode, wanted: str, x: Index, y: Index) -> Index:
    if not code.is_at_most(1, y):
        fits = code.select(
            "i1",
            code.value(f"icmp eq i64 {y}, -1"),
            code.value(f"icmp ne i64 {x}, {-(2**63)}"),
            TRUE,
        )
        defined = code.both(code.value(f"icmp ne i64 {y}, 0"), fits)
        code.guard(defined, wanted)
        y = code.select("i64", defined, y, 1)  # even an unwanted division traps
    elif code.is_at_most(0, x):
        least, most = code.least(x) // code.most(y), code.most(x) // code.least(y)
        least, most = (least, most) if opcode == "div" else (0, code.most(y) - 1)
        return code.between(code.once(f"u{opcode} i64 {x}, {y}"), least, most)
    return code.value(f"s{opcode} i64 {x}, {y}")


_ON_INTEGERS: dict[str, Callable[..., Index]] = {
    "+": partial(_checked, "add"),
    "-": partial(_checked, "sub"),
    "*": partial(_checked, "mul"),
    "<minus>": lambda code, wanted, x: _checked("sub", code, wanted, 0, x),
    "%%": partial(_dividing, "rem"),
    "%/%": partial(_dividing, "div"),
    "pmin": lambda code, _, x, y: code.minimum(x, y),
    "pmax": lambda code, _, x, y: code.maximum(x, y),
}


def _arithmetic(code: LoopCode, operator: Operator, operands: Sequence[Number]) -> Result:
    """Integers stay integral. A boolean counts as an integer beside one, and else as a double."""
    types = {x.type for x in operands}
    if Type.DOUBLE in types or types == {Type.BOOLEAN}:
        return _on_doubles(code, operator, operands)
    integral = reduce(code.both, [x.is_integer for x in operands if x.type is Type.EITHER], TRUE)
    wholes = [
        x.registers[1] if x.type is Type.EITHER else numbers.integer(code, x) for x in operands
    ]
    whole = str(_ON_INTEGERS[operator.name](code, integral, *wholes))
    if Type.EITHER not in types:
        return Type.INTEGER, (whole,)
    _, (fraction,) = _on_doubles(code, operator, operands)
    widened = code.value(f"sitofp i64 {whole} to double")
    return Type.EITHER, (code.select("double", integral, widened, fraction), whole, integral)


# Operators with forms of their own


def _compare(on_integers: str, on_doubles: str, code: LoopCode, x: Number, y: Number) -> Result:
    if {x.type, y.type} <= {Type.BOOLEAN, Type.INTEGER}:
        test = f"icmp {on_integers} i64 {numbers.integer(code, x)}, {numbers.integer(code, y)}"
        return Type.BOOLEAN, (code.value(test),)
    left, right = numbers.double(code, x), numbers.double(code, y)
    for number, register in ((x, left), (y, right)):
        # The reference compares an integer with a double exactly.
        small = number.type is Type.INTEGER and (
            max(-code.least(number.register), code.most(number.register)) < _EXACT_AS_DOUBLES_BELOW
        )
        if number.is_integer != FALSE and not small:
            code.guard(numbers.is_below(code, register, _EXACT_AS_DOUBLES_BELOW), number.is_integer)
    return Type.BOOLEAN, (code.value(f"fcmp {on_doubles} double {left}, {right}"),)


def _logic(opcode: str, code: LoopCode, x: Number, y: Number) -> Result:
    left, right = numbers.boolean(code, x), numbers.boolean(code, y)
    return Type.BOOLEAN, (code.value(f"{opcode} i1 {left}, {right}"),)


def _bitwise(opcode: str, code: LoopCode, x: Number, y: Number) -> Result:
    left, right = numbers.integer(code, x), numbers.integer(code, y)
    if "sh" in opcode:
        right = code.value(f"and i64 {right}, 63")
    return Type.INTEGER, (code.value(f"{opcode} i64 {left}, {right}"),)


def _choose(code: LoopCode, test: Number, yes: Number, no: Number) -> Result:
    kind = numbers.common_type(yes.type, no.type)
    holds = numbers.boolean(code, test)
    parts = zip(kind.value, *[numbers.registers_as(code, x, kind) for x in (yes, no)], strict=True)
    return kind, tuple([code.select(part, holds, a, b) for part, a, b in parts])


def _as_double(code: LoopCode, x: Number) -> Result:
    return Type.DOUBLE, (numbers.double(code, x),)


def _as_boolean(code: LoopCode, x: Number) -> Result:
    return Type.BOOLEAN, (numbers.boolean(code, x),)


FORMS: dict[str, Callable[..., Result]] = {
    "<": partial(_compare, "slt", "olt"),
    "<=": partial(_compare, "sle", "ole"),
    ">": partial(_compare, "sgt", "ogt"),
    ">=": partial(_compare, "sge", "oge"),
    "==": partial(_compare, "eq", "oeq"),
    "!=": partial(_compare, "ne", "une"),
    "&": partial(_logic, "and"),
    "|": partial(_logic, "or"),
    "xor": partial(_logic, "xor"),
    "!": lambda code, x: _logic("xor", code, x, numbers.constant(True)),
    "bitwAnd": partial(_bitwise, "and"),
    "bitwOr": partial(_bitwise, "or"),
    "bitwXor": partial(_bitwise, "xor"),
    "bitwShiftL": partial(_bitwise, "shl"),
    "bitwShiftR": partial(_bitwise, "ashr"),
    "ifelse": _choose,
    "as.scalar": lambda code, x: (x.type, x.registers),
    "as.double": _as_double,
    "as.integer": lambda code, x: (Type.INTEGER, (str(numbers.integer(code, x)),)),
    "as.logical": _as_boolean,
    "<condition>": _as_boolean,
    "<number>": _as_double,
    "<widen>": lambda code, x: (_as_boolean if x.type is Type.BOOLEAN else _as_double)(code, x),
}
