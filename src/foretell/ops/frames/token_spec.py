"""The JSON specification that `tokenize` takes."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

from foretell.errors import ScriptError
from foretell.ir.info import Info
from foretell.ir.sizes import Size
from foretell.ops.frames.lenient_json import Node, parse_object
from foretell.ops.number_text import parse_integer
from foretell.ops.parameters import OperandError
from foretell.ops.values import frame_info

_SUBJECT = "the spec of tokenize"
_REQUIRED = ("algo", "out", "id_cols", "tokenize_col")
_CHOICES = {
    "algo": ("split", "ngram"),
    "out": ("position", "count", "hash"),
    "ngram_type": ("document", "token"),
}


class TokenSpec(NamedTuple):
    algo: str = ""
    out: str = ""
    id_cols: tuple[int, ...] = ()
    tokenize_col: int = 1
    format_wide: bool = False
    apply_padding: bool = False
    regex: str = r"\s+"
    min_gram: int = 1
    max_gram: int = 2
    ngram_type: str = "document"
    sort_alpha: bool = False
    num_features: int = 2**20

    def result_info(self, target: Info, limit: int | None) -> Info:
        last = max((self.tokenize_col, *self.id_cols))
        if target.cols.high is not None and last > target.cols.high:
            raise OperandError(f"the spec of tokenize names column {last}, which {{0}} lacks")
        ids = Size.of(len(self.id_cols))
        if self.format_wide:
            return frame_info(target.rows, ids.plus(Size.of(limit)))
        most = target.rows.times(Size.of(limit))
        return frame_info(most if self.apply_padding else most.or_fewer(), ids.plus(Size.of(2)))


def _options(text: str) -> dict[str, Node]:
    """The spec's options, with `algo_params` and `out_params` flattened into the rest."""
    options = parse_object(text, _SUBJECT)
    for key in ("algo_params", "out_params"):
        if not isinstance(group := options.get(key, {}), dict):
            raise ScriptError(f"in {_SUBJECT}, {key} must be a JSON object")
        options |= group
    return options


def _count(node: Node) -> int | None:
    number = parse_integer(node) if isinstance(node, str) else None
    return number if number is not None and number >= 1 else None


def _checked(key: str, node: Node) -> Any:
    kind = type(TokenSpec._field_defaults[key])
    word = str(node).lower()
    value: Any
    if key in _CHOICES:
        value, wanted = word if word in _CHOICES[key] else None, " or ".join(_CHOICES[key])
    elif kind is tuple:
        counts = tuple(map(_count, node)) if isinstance(node, list) else (None,)
        value, wanted = None if None in counts else counts, "a list of columns"
    elif kind is int:
        value, wanted = _count(node), "a whole number from 1"
    elif kind is bool:
        value, wanted = {"true": True, "false": False}.get(word), "true or false"
    else:
        value, wanted = node if isinstance(node, str) else None, "a string"
    if value is None:
        raise ScriptError(f"in {_SUBJECT}, {key} must be {wanted}")
    return value


@lru_cache(maxsize=64)
def parse_spec(text: str) -> TokenSpec:
    """Unknown keys are ignored, as in SystemDS."""
    options = _options(text)
    for key in _REQUIRED:
        if key not in options:
            raise ScriptError(f"{_SUBJECT} needs {key}")
    spec = TokenSpec(**{x: _checked(x, options[x]) for x in TokenSpec._fields if x in options})
    if spec.format_wide and spec.out == "count":
        raise ScriptError("tokenize has no wide format for counts")
    return spec
