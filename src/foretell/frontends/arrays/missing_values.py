"""What to tell a user whose code asks for the value of an array that has none."""

from __future__ import annotations

import dis
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from traceback import walk_tb
from types import FrameType

from foretell.errors import ForetellError, NoValueError
from foretell.frontends.arrays.nodes import Scope, current_scope, opened
from foretell.frontends.arrays.positions import caller, here

_LIBRARIES = {"scipy": "SciPy", "pandas": "pandas"}
_IN_A_LIBRARY = "{} needs values: write this step with NumPy, or do it outside the function"
_INTO_NUMPY = "a NumPy array cannot hold it: make that one lazy, as in np.zeros(shape, like=X)"
_AS_AN_INDEX = "write ft.asarray(table)[x] for table[x], and np.column_stack for np.c_"
_BY_METHOD = {
    "__bool__": "write np.where or ft.cond for `if`, ft.while_loop for `while`, & and | for "
    "`and` and `or`, and np.maximum for max",
    "__len__": "write x.shape[0] for len(x)",
    "__index__": "write ft.fori_loop for a loop over range, and index only lazy arrays with it",
    "__array__": "leave out np.asarray, and write np.stack([x, y]) for np.array([x, y])",
    "__array_ufunc__": _INTO_NUMPY,
    "compute": "leave out .compute()",
}
_AS_A_NUMBER = "keep it an array: leave out float, int and .item(), and write np.sqrt for math.sqrt"


def no_value(source: str | None) -> NoValueError:
    """`source` names what has no value. It is None for a placeholder."""
    if source is None and current_scope() is None:
        return here(
            NoValueError(
                "this depends on a placeholder, which has no values, so it can only be explained"
            )
        )
    message = f"this depends on {source or 'a placeholder'}, which has no value"
    return here(NoValueError(f"{message} while the function is traced; {_remedy()}"))


def _remedy() -> str:
    """Advice that depends on what the user's line called."""
    user, called = caller(), sys._getframe()
    while (outer := called.f_back) and outer is not user:
        called = outer
    if library := _library_of(called):
        return _IN_A_LIBRARY.format(library)
    instruction = [x for x in dis.get_instructions(user.f_code) if x.offset <= user.f_lasti][-1]
    is_ours = called.f_globals["__name__"].startswith("foretell.")
    method = called.f_code.co_name if is_ours else "__array__"
    if method != "__index__" and instruction.opname in ("STORE_SUBSCR", "STORE_SLICE"):
        return _INTO_NUMPY
    is_index = instruction.opname == "BINARY_SUBSCR" or instruction.argrepr == "[]"  # from 3.14 on
    if method == "__array__" and is_index:
        return _AS_AN_INDEX
    return _BY_METHOD.get(method, _AS_A_NUMBER)


def _library_of(frame: FrameType) -> str | None:
    return _LIBRARIES.get(str(frame.f_globals.get("__name__")).partition(".")[0])


@contextmanager
def tracing(scope: Scope) -> Iterator[None]:
    """Opens a scope for the user's function, and recovers errors that libraries would obscure."""
    try:
        with opened(scope):
            yield
    except ForetellError:
        raise
    except Exception as error:
        if isinstance(cause := error.__cause__, NoValueError):
            raise cause.with_traceback(error.__traceback__) from None
        *_, (innermost, _) = walk_tb(error.__traceback__)
        if library := _library_of(innermost):
            error.add_note(f"foretell: arrays are lazy here, and {_IN_A_LIBRARY.format(library)}")
        raise
