"""Translates the operators that earlier releases wrote into traces to the current ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from foretell import catalog
from foretell.ir.hops import LITERAL
from foretell.ir.info import Scalar
from foretell.lineage.patches import READ, Node, Patch
from foretell.ops.matrices.numpy_elements import CONVERSION, derived_name

_Formula = tuple[Any, ...]
"""An operator's name, and its operands: formulas, stored nodes, or plain values."""


class _Stored(NamedTuple):
    position: int
    node: Node

    @property
    def literal(self) -> Scalar | None:
        if self.node.op != LITERAL:
            raise ValueError("an attribute is computed")
        return self.node.value

    @property
    def is_absent(self) -> bool:
        return self.node.op == LITERAL and self.node.value is None


def _array(x: Any, rank: int = 2, dtype: str = "float64") -> _Formula:
    """Converts a matrix to an array, or a scalar to an array of one element."""
    return "<as array>", ("as.matrix", x), rank, dtype


def _matrix(*formula: Any) -> _Formula:
    return "<as matrix>", formula


def _elementwise(ufunc: str, *operands: Any) -> _Formula:
    return derived_name(ufunc, *["float64"] * len(operands)), *operands


def _natural(x: _Stored) -> _Formula:
    holds = ">=", ("min", ("as.matrix", x)), 0
    return "<provided>", x, holds, "integers to negative integer powers are not allowed"


def _put(x: _Stored, rows: _Stored, cols: _Stored, new: _Stored) -> _Formula:
    """One value for each position may lie in any shape, and other values broadcast."""
    key = [_array(y, 2, "int64") for y in (rows, cols)]
    given, picked = ("as.matrix", new), _matrix("np.add", *key)
    are_as_many = "==", ("length", given), ("length", picked)
    sides = [("ifelse", are_as_many, (y, picked), (y, given)) for y in ("nrow", "ncol")]
    values = "np.reshape", _array(new), *sides
    return _matrix("np.put", _array(x), values, "aa", *key)


def _quantiles(x: _Stored, shares: _Stored, method: _Stored) -> _Formula:
    wanted = ("<as array>", 0.5, 0, "float64") if method.literal == "median" else _array(shares, 1)
    return _matrix("np.quantile", _array(x), 1, wanted, method, False, "float64")


def _nonzero(x: _Stored) -> _Formula:
    strides = "rbind", ("as.matrix", ("ncol", x)), ("as.matrix", 1)
    return "%*%", ("t", ("<coordinates>", x)), strides


def _bincount(bins: _Stored, weights: _Stored, length: _Stored) -> _Formula:
    shares = None if weights.is_absent else _array(weights, 1)
    return _matrix("np.bincount", _array(bins, 1, "int64"), shares, length)


def _lapack(name: str, x: _Stored, *others: Any) -> _Formula:
    return f"np.linalg.{name}", _array(x), *others


def _lapack_matrix(name: str, *operands: _Stored) -> _Formula:
    return _matrix(*_lapack(name, *operands))


_UFUNCS = {
    **{x: x for x in "rint trunc expm1 log1p log2 log10 exp2 cbrt hypot erf erfc".split()},  # noqa: SIM905
    **{f"a{x}": f"arc{x}" for x in ("sinh", "cosh", "tanh")},
    "mod": "remainder",
    "floordiv": "floor_divide",
}
_RETIRED: dict[str, Callable[..., _Formula]] = {
    **{f"<{old}>": partial(_elementwise, new) for old, new in _UFUNCS.items()},
    "<float32>": lambda x: (derived_name(CONVERSION, "float64", "float32"), x),
    "<float16>": lambda x: (derived_name(CONVERSION, "float64", "float16"), x),
    "<unsigned>": lambda x: _elementwise("add", x, 0.0),
    "<atan2>": lambda y, x: _elementwise("arctan2", *[_elementwise("add", z, 0.0) for z in (y, x)]),
    "<exact>": lambda x, step: ("<exact sum>", x, x, step),
    "<natural>": _natural,
    "<positions>": lambda size: _matrix("np.arange", size),
    "<put>": _put,
    "<quantiles>": _quantiles,
    "<distinct>": lambda x: ("unique", x, "rc"),
    "<nonzero>": _nonzero,
    "<bincount>": _bincount,
    "<det>": lambda x: ("<as scalar>", _lapack("det", x)),
    **{f"<{x}>": partial(_lapack_matrix, x) for x in ("cholesky", "eigvalsh", "svdvals", "pinv")},
    **{f"<{x}>": partial(_lapack, x) for x in ("slogdet", "eigh", "svd", "qr")},
    "<lstsq>": lambda x, y, cutoff: _lapack("lstsq", x, _array(y), cutoff),
}
_SCALAR_RESULTS = {("<slogdet>", 0), ("<slogdet>", 1), ("<lstsq>", 2)}
"""The scalar results of operators with several. The other results are matrices."""


_ADDED_TO_READ = ("footer", "labels", "columns", "zero_based")
_INPUTS_OF_THE_FIRST_READ = 24


def _lacks_options(node: Node) -> bool:
    return node.op == READ and len(node.inputs) == _INPUTS_OF_THE_FIRST_READ


def _read(*operands: _Stored) -> _Formula:
    given, parameters = iter(operands), catalog.operator(READ).parameters
    options = [x.default if x.name in _ADDED_TO_READ else next(given) for x in parameters]
    return READ, *options, *given


def _formula(node: Node, operands: Sequence[_Stored]) -> _Formula | None:
    if node.op in _RETIRED:
        return _RETIRED[node.op](*operands)
    if _lacks_options(node):
        return _read(*operands)
    if node.op != "<result>" or not (operands and (source := operands[0].node.op) in _RETIRED):
        return None
    result = _matrix(node.op, *operands)
    return ("as.scalar", result) if (source, operands[1].literal) in _SCALAR_RESULTS else result


def migrated(patch: Patch) -> Patch:
    """Raises ValueError, TypeError or LookupError if a retired operator has the wrong operands."""
    if not any(x.op in _RETIRED or _lacks_options(x) for x in patch.nodes):
        return patch
    nodes: list[Node] = []
    stored: list[_Stored] = []

    def add(part: Any, old: Node) -> int:
        if isinstance(part, _Stored):
            return part.position
        if isinstance(part, tuple):
            inputs = tuple([add(x, old) for x in part[1:]])
            nodes.append(Node(part[0], inputs, None, old.file, old.line))
        else:
            nodes.append(Node(LITERAL, value=part))
        return len(nodes) - 1

    for node in patch.nodes:
        operands = [stored[at] for at in node.inputs]
        add(_formula(node, operands) or (node.op, *operands), node)
        nodes[-1] = node._replace(op=nodes[-1].op, inputs=nodes[-1].inputs)
        stored.append(_Stored(len(nodes) - 1, node))
    return Patch(nodes, [stored[at].position for at in patch.outputs])
