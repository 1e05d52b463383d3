"""Calls of NumPy's functions, as text, and seeded arguments for them.

`x` has any rank and dtype. `y` has its shape, `z` broadcasts to that, `m` is a mask that does, and
`v` is a vector as long as the axis `at`. `i` holds positions on that axis, with the rank of `x`.
"""

import string

import numpy as np

from tests.frontends.arrays.test_generated_types import some_array

_PLAIN = """transpose matrix_transpose ravel squeeze atleast_1d atleast_2d atleast_3d flipud fliplr
    real imag copy zeros_like ones_like nan_to_num nonzero flatnonzero argwhere where unique angle
    unique_counts unique_inverse unique_all sinc modf iscomplex isreal iscomplexobj isrealobj
    isposinf isneginf cov corrcoef diag diagflat gradient histogram shape size ndim"""
_FOLDS = """sum prod mean var std min max ptp any all count_nonzero average median nansum nanprod
    nanmean nanmin nanmax nanstd nanvar nanmedian"""
_ALONG = """cumsum cumprod nancumsum nancumprod sort argmax argmin nanargmax nanargmin unstack
    cumulative_sum cumulative_prod size"""
_FOLDING = "add multiply maximum fmin logical_or logical_xor bitwise_and subtract"

CALLS = [
    *[f"np.{name}(x)" for name in _PLAIN.split()],
    *[f"np.{name}(x, axis={{axes}}, keepdims={{flag}})" for name in _FOLDS.split()],
    *[f"np.{name}(x, axis={{axis}})" for name in _ALONG.split()],
    *[f"np.{name}(x, {{axes}}, where=m)" for name in ("sum", "prod", "mean", "var", "any", "all")],
    *[f"np.{name}(x, {{axes}}, initial=2, where=m)" for name in ("sum", "prod", "min", "max")],
    *[f"np.{name}(x, {{axes}}, initial={{number}})" for name in ("sum", "min", "max")],
    *[f"np.{name}(x, {{axis}}, {{dtype}})" for name in ("sum", "prod", "cumsum", "add.reduce")],
    *[f"np.{name}(x, {{axis}}, np.complex64)" for name in ("mean", "var", "nanmean")],
    *[f"np.{name}.reduce(x, {{axes}}, keepdims={{flag}})" for name in _FOLDING.split()],
    *[f"np.{name}.reduce(x, at, initial=1, where=m)" for name in _FOLDING.split()[:-1]],
    *[f"np.{name}.accumulate(x, {{axis}})" for name in _FOLDING.split()],
    *[f"np.{name}([x, y])" for name in ("hstack", "vstack", "dstack", "column_stack", "block")],
    *[f"np.{name}(x, {{int}})" for name in ("tril", "triu", "diag", "diagflat", "round", "rot90")],
    *[f"np.{name}(x, {{count}})" for name in ("hsplit", "vsplit", "dsplit", "tile")],
    *[f"np.{name}(x, z)" for name in ("isclose", "allclose", "isin", "divmod", "append")],
    *[f"np.{name}(x, v)" for name in ("union1d", "intersect1d", "setdiff1d")],
    *[f"np.{name}(x, {{int}}, {{int}})" for name in ("moveaxis", "rollaxis", "swapaxes")],
    *[f"np.{name}(x, {{int}}, {{int}}, {{int}})" for name in ("diagonal", "trace")],
    *[f"np.{name}(v, x.ravel()[:{{count}}], {{mode}})" for name in ("convolve", "correlate")],
    *[f"np.{name}(x, z, dtype={{dtype}})" for name in ("add", "less", "divide", "ldexp")],
    *[f"changed(x, np.{name}.at, {{key}}, {{value}})" for name in ("add", "maximum", "multiply")],
    *"""
    np.moveaxis(x, (0, -1), ({int}, {int}))
    np.transpose(x, np.argsort(np.arange(x.ndim) % 2))
    np.rot90(x, {int}, ({int}, {int}))
    x[{key}]
    x[:, {positions}]
    x[..., {positions}, ::2]
    x[None, {positions}, ..., {positions}]
    x[::-1, 0, None, {positions}]
    x[:, y[0] != 0]
    x[{positions}, None, {positions}]
    x[..., None, {positions}]
    x - x.max({axes}, keepdims=True) * z
    np.flip(x, {axes})
    np.squeeze(x, {axes})
    np.expand_dims(x, ({int}, {int}))
    np.reshape(x, {shape}, order={order})
    x.ravel({any_order})
    x.flatten({any_order})
    x.reshape(-1, 2, order={any_order})
    np.copy(x, {any_order})
    np.zeros_like(x, order={any_order})
    x.view({dtype})
    np.broadcast_arrays(z, x, 1)
    np.broadcast_to(z, (2, *x.shape))
    sliding_window_view(x, {count}, at)
    sliding_window_view(x, (2, 1, 2), ({int}, {int}, at)).sum(-1)
    np.full_like(x, {number}, {dtype})
    np.full_like(x, z)
    np.full((2, *x.shape), z, like=x)
    np.eye({count}, {count}, {int}, {dtype}, like=x)
    np.identity({count}, {dtype}, like=x)
    np.arange({int}, {number}, {step}, like=x)
    np.arange({count}, 7, {step}, {dtype}, like=x)
    np.linspace(x, z, {count}, {flag}, axis={int})
    np.linspace(0, x.max(), {count}, dtype={dtype})
    np.meshgrid(v, z, v[:2], indexing={indexing}, sparse={flag})
    np.meshgrid(v, z, indexing={indexing})
    np.concatenate([x, y, x], {axis})
    np.concatenate([x, {number}], None)
    np.concatenate([x, y], at, dtype={dtype})
    np.stack([x, y], {int})
    np.block([[x, y], [y, x]])
    np.block([[[x]], [[y]]])
    np.array_split(x, {count}, {int})
    np.split(x, [1, 2], at)
    np.tile(x, ({count}, 1, {count}))
    np.repeat(x, {count}, {axis})
    np.repeat(x, (v != 0) * 2, at)
    np.repeat(x, np.arange(len(v)) % 3, at)
    np.repeat(x, [2], at)
    np.roll(x, {int}, {axis})
    np.roll(x, (1, -7), ({int}, {int}))
    np.roll(x, m.sum(), at)
    np.pad(x, ({count}, {count}), constant_values=({count}, 1.5))
    np.pad(x, ({count}, {count}), {margin})
    np.pad(x, 1, constant_values=x.max())
    np.where(m, x, z)
    np.select([m, y != 0], [x, z], {count})
    np.clip(x, z, {number})
    np.clip(x, {number}, None)
    np.nan_to_num(x, nan=1, posinf=2)
    np.angle(x, deg=True)
    np.take(x, {positions}, {axis})
    np.take(x, i * 3, at, mode={overrun})
    np.take_along_axis(x, i, at)
    np.compress(v, x, at)
    x.compress([True, False], {axis})
    np.extract(y, x)
    np.delete(x, {positions}, {axis})
    np.delete(x, v != 0, at)
    np.delete(x, slice(None, None, 2), at)
    np.unravel_index(i, (2, 3, 4), {order})
    np.argsort(x, {axis}, kind='stable')
    np.take_along_axis(x, np.argsort(x, at), at)
    np.take(np.partition(x, 1, at), 1, at)
    np.take(np.take_along_axis(x, np.argpartition(x, [0, -1], at), at), [0, -1], at)
    np.searchsorted(np.sort(v), x, {side})
    np.searchsorted(v, {number}, sorter=np.argsort(v, stable=True))
    np.digitize(x, np.unique(np.nan_to_num(v))[::{step}], {flag})
    np.isin(x, v, invert=True)
    np.unique(x, {flag}, {flag}, {flag}, {axis})
    np.sort(np.unique_values(x))
    np.bincount(i.ravel() % 5, minlength={count})
    np.bincount(np.append(y != 0, True), np.append(x, True))
    np.histogram(x, 4, (-1, 1), {flag})
    np.histogram(x, 3, weights=y)
    np.histogram(x, [-1, 0, 0.5, 2], weights=y)
    np.quantile(x, {share}, {axes}, method={method}, keepdims={flag})
    np.percentile(x, {share}, {axis})
    np.var(x, {axes}, ddof={count})
    np.std(x, at, correction=1, mean=x.mean(at, keepdims=True))
    np.average(x, {axes}, abs(y) + 1.0, {flag})
    np.average(x, at, abs(v) + 1.0, keepdims={flag})
    np.average(x, (-1, 0), np.ones((x.shape[-1], x.shape[0]), np.uint8), True)
    np.cov(x, y, {flag}, {flag})
    np.isclose(x, {number}, atol=0.25, equal_nan={flag})
    np.array_equal(x, x.astype({dtype}), {flag})
    np.diff(x, {count}, {int})
    np.diff(x, axis=at, prepend={number}, append=y)
    np.gradient(x, 0.5, axis={axes})
    np.gradient(x, axis=at, edge_order=2)
    np.insert(x, {int}, {value}, {axis})
    np.insert(x, {int}, np.take(y, 0, at), at)
    np.choose(i % 3, [i, {number}, v[0]])
    np.ravel_multi_index((i % 2, {count}, i % 3), (2, 3, 4), order={order})
    np.lexsort((y, x), {int})
    np.nanquantile(x * np.float64(1), {share}, {axes}, keepdims={flag})
    np.nanpercentile(x, 10, {axis})
    np.trapezoid(x, v, axis=at)
    np.trapezoid(x, y, axis=at)
    np.interp(x, np.arange(len(v)), v)
    np.polyval(v, x)
    np.subtract.outer(x, {value})
    changed(x, np.put_along_axis, i, {value}, at)
    changed(x, np.copyto, z, where=m)
    changed(x, np.copyto, {number})
    changed(x, np.fill_diagonal, {value})
    changed(x, np.negative.at, {key})
    changed(x, lambda a: np.add(y, z, out=a, where=m))
    changed(x, lambda a: np.sum(np.stack([x, x]), 0, out=a))
    changed(x, lambda a: a.sort(at))
    changed(x, lambda a: a.real.fill(1))
    changed(x, lambda a: a.imag.fill(1))
    changed(x, lambda a: a.view(np.uint8)[..., :1].fill(1))
    changed(x, lambda a: np.moveaxis(a, 0, {int})[..., 0].fill(1))
    changed(x, lambda a: np.rollaxis(a, {int}, {int})[..., 0].fill(1))
    changed(x, lambda a: np.rot90(a, {int})[0].fill(1))
    changed(x, lambda a: np.atleast_3d(a)[:, :1].fill(1))
    changed(x, lambda a: np.ascontiguousarray(a.T, like=a)[:1].fill(1))
    """.strip().split("\n    "),
]

_CHOICES = {
    "axis": ["None", "0", "at", "at", "at", "-1", "2"],
    "axes": ["None", "0", "at", "at", "-1", "(0, -1)", "(2, 1)", "()"],
    "flag": ["True", "False"],
    "int": ["0", "0", "1", "1", "-1", "2", "-2"],
    "count": ["0", "1", "2", "3"],
    "step": ["1", "2", "-1"],
    "number": ["0", "2", "-3", "200", "0.5", "True", "np.int8(3)", "np.float32(1.5)"],
    "value": ["1", "2.0", "v", "v[:1]", "y.max()"],
    "dtype": ["float", "int", "bool", "np.int8", "np.uint32", "np.float32", "np.complex64"],
    "shape": ["-1", "(-1, 1, 1)", "(2, -1)", "(-1, 1, 2)", "()"],
    "order": ["'C'", "'F'"],
    "any_order": ["'C'", "'F'", "'A'", "'K'"],
    "mode": ["'full'", "'same'", "'valid'"],
    "margin": ["'edge'", "'reflect'", "'symmetric'", "'wrap'"],
    "overrun": ["'wrap'", "'clip'"],
    "indexing": ["'xy'", "'ij'"],
    "side": ["'left'", "'right'"],
    "share": ["0.5", "0.25", "1", "[0.0, 0.75]", "np.float32(0.5)", "[[0.25], [1.0]]"],
    "method": ["'linear'", "'linear'", "'lower'", "'midpoint'", "'hazen'"],
    "positions": ["0", "-1", "[1, 0, 1]", "[]", "[[0], [-1]]"],
    "key": ["[0, 0, -1]", "i.ravel() % len(x)", "(..., [0, 0])", "y != 0", "0", "([0, 0], [0, 0])"],
}


def changed(array, change, *args, **options):
    array = np.array(array, order="C") if isinstance(array, np.ndarray) else array.copy()
    change(array, *args, **options)
    return array


HELPERS = {
    "np": np,
    "changed": changed,
    "sliding_window_view": np.lib.stride_tricks.sliding_window_view,
}


def some_call(random, form):
    parts = string.Formatter().parse(form)
    return "".join(text + (random.choice(_CHOICES[x]) if x else "") for text, x, _, _ in parts)


def _with_gaps(random, array):
    if array.dtype.kind in "fc" and random.random() < 0.3:
        array[random.random(array.shape) < 0.25] = np.nan
    return array


def some_arguments(random):
    """The axis, and the arrays."""
    rank = random.choice(6, p=[0.06, 0.2, 0.3, 0.3, 0.1, 0.04])
    shape = random.choice([0, 1, 2, 3, 4], rank, p=[0.03, 0.12, 0.3, 0.35, 0.2]).tolist()
    at = int(random.integers(max(rank, 1)))
    length = shape[at] if shape else 1

    def narrower():
        return [x if random.random() < 0.7 else 1 for x in shape[random.integers(rank + 1) :]]

    x = _with_gaps(random, some_array(random, shape))
    dtypes = [x.dtype if random.random() < 0.5 else None for _ in range(3)]
    y, z, v = map(some_array, [random] * 3, (shape, narrower(), [length]), dtypes)
    i = random.integers(-length, max(length, 1), [*shape[:at], 2, *shape[at + 1 :]][:rank])
    arrays = {"x": x, "y": y, "z": z, "m": random.random(narrower()) < 0.6, "v": v, "i": i}
    return at, {name: np.asarray(array) for name, array in arrays.items()}
