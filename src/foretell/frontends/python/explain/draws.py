"""For `explain`, models NumPy's random draws by an operator that takes about as long."""

from __future__ import annotations

from math import prod

import numpy as np

from foretell.frontends.arrays.array import Array
from foretell.frontends.arrays.conversion import term_of
from foretell.frontends.arrays.elementwise import cast
from foretell.frontends.arrays.functions.axes import rearranged
from foretell.frontends.arrays.nodes import node, typed_as
from foretell.frontends.arrays.terms import FLOAT, INT, Term
from foretell.frontends.python.stand_ins import Call, arrays_in, record_of
from foretell.frontends.python.trace import Trace

_SIZE_POSITIONS = {
    **dict.fromkeys(("random", "random_sample", "standard_normal"), 0),
    **dict.fromkeys(("normal", "uniform", "integers", "randint"), 2),
}
"""The position of `size` among the arguments of NumPy's common random functions."""
_NORMAL = ("normal", "standard_normal", "randn")
_GENERATORS = (np.random.Generator, np.random.RandomState)


def drawn(trace: Trace, call: Call) -> Array | None:
    """A lazy array with a draw's shape and dtype, or None for any other call. Nothing is drawn."""
    function, args, kwargs = call
    if not isinstance(getattr(function, "__self__", None), _GENERATORS):
        return None
    name = function.__name__
    if name in ("rand", "randn"):
        size = tuple(args)
    elif name in _SIZE_POSITIONS and "out" not in kwargs:
        size = kwargs.get("size", (*args, None, None, None)[_SIZE_POSITIONS[name]])
    else:
        return None
    shape = () if size is None else tuple(size) if isinstance(size, tuple | list) else (size,)
    is_plain = all(isinstance(x, int | np.integer) for x in shape)
    if not is_plain or any(x.lazy.ndim for x in arrays_in((args, kwargs))):
        return None
    rows, cols = int(shape[0]) if shape else 1, int(prod(shape[1:]))
    elements = node(
        "rand", rows, cols, 0.0, 1.0, 1.0, "normal" if name in _NORMAL else "uniform", 1, 1.0
    )
    term = rearranged(
        Term(typed_as(elements, 2, FLOAT), (rows, cols)), [term_of(int(x)) for x in shape]
    )
    dtype = kwargs.get("dtype", INT if "int" in name else FLOAT)
    dtype = dtype if record_of(dtype) is None else record_of(dtype).value
    trace.unsettled.add(elements)
    return Array(cast(term, dtype))
