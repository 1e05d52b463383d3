"""Seeded NumPy programs, as text. `{a}` is any value so far, `{m}` a matrix and `{v}` a vector."""

import string

import numpy as np
import scipy.sparse as sp

_UNARY = """negative positive abs sqrt exp log1p tanh floor ceil rint trunc sign square isnan isinf
    isfinite logical_not invert ravel transpose atleast_1d atleast_2d copy zeros_like ones_like real
    imag nan_to_num nonzero flatnonzero unique flipud fliplr where bincount shape size ndim cov"""
_BINARY = """minimum maximum fmin fmax fmod logical_and logical_or logical_xor hypot divmod dot
    inner outer vdot vecdot kron append isclose allclose array_equal isin add.outer
    result_type"""
_FOLDS = """sum prod mean var std min max ptp argmin argmax any all count_nonzero average median
    nansum nanmean nanmin nanmax nanstd nanvar"""
_ALONG = "cumsum cumprod sort flip squeeze add.reduce maximum.accumulate minimum.accumulate"
_KEYS = """: : 0 -1 2 1: :2 ::-1 1::2 2:1 -5:5 None ... [0,1] [-1,0,0] [[0],[-1]] []
    [True,False,True] {a}>0 {v}>0 np.argmax({a}) np.argmin({a}): :np.sum({a}>0)
    np.flatnonzero({v})"""
_OPERATORS = "+ - * / // % ** @ < >= == != & | ^"

FORMS = [
    *[f"np.{name}({{a}})" for name in _UNARY.split()],
    *[f"np.{name}({{a}}, {{a}})" for name in _BINARY.split()],
    *[f"np.{name}({{a}}, axis={{axes}}, keepdims={{flag}})" for name in _FOLDS.split()],
    *[f"np.{name}({{a}}, axis={{axis}})" for name in _ALONG.split()],
    *[f"{x} {op} {y}" for op in _OPERATORS.split() for x, y in [["{a}", "{b}"], ("{b}", "{a}")]],
    *[f"np.{name}([{{a}}, {{a}}])" for name in ("hstack", "vstack", "column_stack", "block")],
    *[f"np.{name}({{m}}, {{int}})" for name in ("diag", "diagonal", "trace", "tril", "triu")],
    *[f"np.linalg.{name}(regular({{m}}))" for name in ("inv", "det", "slogdet", "cholesky")],
    *["{a}[{key}]", "{m}[{key}, {key}]", "assigned({a}, np.s_[{key}], {b})"] * 6,
    *["assigned({m}, np.s_[{key}, {key}], {b})", "masked({a})", "{a}.astype({dtype})"] * 6,
    *["through({a}, lambda x: x{view}, {b})", "added({a}, {b})"] * 3,
    *"""
    np.sum({a}, {axis}, {dtype})
    np.var({a}, {axes}, ddof={count})
    np.average({a}, {axis}, abs({a}) + 1)
    np.argsort({a}, {axis}, kind='stable')
    np.quantile(plain({a}), {share}, {axis}, keepdims={flag})
    np.percentile(plain({a}), 25, {axis}, method='lower')
    np.cov({m}, rowvar={flag}, bias={flag})
    np.diff({a}, {count}, {int})
    np.concatenate([{a}, {a}], {axis})
    np.stack([{a}, {a}], {int})
    np.array_split({a}, {count}, {int})
    np.split({a}, [1, 2], {int})
    np.reshape({a}, {shape}, order={order})
    np.broadcast_to({a}, ({count}, 3))
    np.expand_dims({a}, {int})
    np.swapaxes({a}, {int}, {int})
    np.tile({a}, ({count}, {count}))
    np.tile({a}, {count})
    np.repeat({a}, {count}, {axis})
    np.repeat({v}, [2, 0, 1])
    np.roll({a}, {int}, {axis})
    np.pad({m}, ({count}, 1), constant_values={count})
    np.full_like({a}, {count}, {dtype})
    np.diag({v}, {int})
    np.tril({v}, {int})
    np.where({a}, {b}, {b})
    np.clip({a}, {b}, {b})
    np.round({a}, {int})
    np.take({a}, {positions}, {axis})
    np.take_along_axis({m}, np.argsort({m}, 0, 'stable'), 0)
    np.searchsorted(np.sort({v}), {b}, 'right')
    np.unique({a}, True, True, True)
    np.bincount(np.append({v} > 0, 1), np.append({v}, 1), {count})
    np.einsum({subscripts}, {m}, {m})
    np.einsum('ij,j', {m}, {v})
    np.einsum('ii->i', regular({m}))
    np.tensordot({a}, {a}, {count})
    np.linalg.multi_dot([{v}, {m}, {m}])
    np.linalg.matrix_power({m}, {count})
    np.linalg.norm(plain({a}), {ord}, {axes}, {flag})
    np.linalg.solve(regular({m}), plain({a}))
    np.linalg.lstsq(regular({m}), plain({a}))
    np.linalg.pinv(regular({m}))
    np.linalg.eigvalsh(regular({m}))
    np.linalg.svd(plain({m}), compute_uv=False)
    np.eye({count}, {count}, {int}, like=np.ravel({a}))
    np.arange({int}, 4, {int}, like=np.ravel({a}))
    sum(x for x in {m})
    """.strip().split("\n    "),
]

_CHOICES = {
    "axis": ["None", "0", "0", "1", "-1"],
    "axes": ["None", "None", "0", "0", "1", "-1", "-2", "(0, 1)", "(1, 0)", "()"],
    "flag": ["True", "False"],
    "int": ["0", "0", "1", "-1", "2", "-2"],
    "count": ["0", "1", "2", "3"],
    "number": ["0", "1", "2", "-1", "-3", "200", "0.5", "-2.0", "True", "np.int8(3)", "np.inf"],
    "dtype": ["float", "int", "bool", "np.int8", "np.uint8", "np.int32"],
    "shape": ["-1", "(-1, 1)", "(1, -1)", "(3, -1)", "(-1, 2)", "()", "(2, 3)", "3"],
    "order": ["'C'", "'F'"],
    "share": ["0.5", "0.25", "[0.0, 0.75]"],
    "positions": ["0", "-1", "[1, 0, 1]", "[]", "[[0], [-1]]"],
    "ord": ["None", "1", "2", "-1", "0", "3", "np.inf", "-np.inf", "'fro'", "'nuc'"],
    "subscripts": ["'ij,jk'", "'ij,kj->ki'", "'ij,ij->j'", "'ij,ji'", "'ij,ik->k'", "'ij,ji->ij'"],
    "view": [".T", "[1:]", "[::-1]", ".reshape(-1)", ".T.ravel()", "[None]", "[..., :1].ravel()"],
    "key": _KEYS.split(),
}


def masked(x):
    """Its first length is known only to the run."""
    return x[(x if x.ndim == 1 else x.sum(axis=1)) > 0]


def assigned(x, key, value):
    x = np.copy(x)
    x[key] = value
    return x


def through(x, view, value):
    """Dense, as a slice of a sparse array is a copy."""
    x = (
        np.copy(np.atleast_1d(x), order="C")
        if isinstance(x, np.ndarray)
        else np.atleast_1d(x.toarray() if hasattr(x, "toarray") else x).copy()
    )
    view(x)[...] = value
    return x


def added(x, value):
    x = np.atleast_1d(x).copy()
    x += value
    return x


def plain(x):
    return np.clip(np.nan_to_num(x.astype(float)), -9, 9)


def regular(x):
    return plain(x) @ plain(x).T + np.diag(np.ones_like(plain(x).sum(axis=1)))


HELPERS = {"np": np} | {x.__name__: x for x in (masked, assigned, through, added, plain, regular)}


def some_input(rng):
    """Halves and small integers, so that sums in any order are exact and comparisons agree."""
    shape = tuple(
        rng.choice([0, 1, 2, 3], rng.choice([0, 1, 1, 2, 2, 2]), p=[0.06, 0.14, 0.1, 0.7])
    )
    dtype = np.dtype(rng.choice(["f8", "f8", "f8", "f4", "i8", "i8", "i4", "i1", "u1", "?"]))
    elements = np.array(rng.integers(-4, 5, shape) * (rng.random(shape) < 0.75))
    elements = np.array(elements / 2 if dtype.kind == "f" else elements).astype(dtype)
    if len(shape) == 2 and rng.random() < 0.25:
        return rng.choice([sp.csr_array, sp.csc_array])(elements)
    if dtype.kind == "f" and rng.random() < 0.25:
        elements[rng.random(shape) < 0.3] = rng.choice([np.nan, np.nan, np.inf, -np.inf])
    return elements.copy(order=rng.choice(["C", "F"]))


def some_expression(rng, values, form=None):
    """Over the names in `values`, of which the last is the most likely."""

    def fill(field):
        if field == "b":
            return fill(rng.choice(["a", "a", "number"]))
        if field in _CHOICES:
            text = _CHOICES[field][rng.integers(len(_CHOICES[field]))]
            return f"({text})" if field == "number" else some_expression(rng, values, text)
        wanted = {"m": (2,), "v": (1,), "a": (0, 1, 2)}[field]
        names = [name for name, x in values.items() if np.ndim(x) in wanted] or [*values]
        return names[-1] if rng.random() < 0.4 else rng.choice(names)

    parts = string.Formatter().parse(form or FORMS[rng.integers(len(FORMS))])
    return "".join(text + (fill(field) if field else "") for text, field, _, _ in parts)
