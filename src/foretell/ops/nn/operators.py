"""The builtins for neural networks."""

from __future__ import annotations

from foretell.ir.info import ELEMENT_BYTES, Info
from foretell.ops.nn import channels, class_meet, convolution, pooling, recurrent
from foretell.ops.nn.window_operators import MatrixRole, window_operator
from foretell.ops.nn.windows import block_bytes
from foretell.ops.operator import Operator
from foretell.ops.parameters import FLAG, MATRIX, NUMBER, TEXT, Parameter
from foretell.ops.partition import by_first_operand
from foretell.ops.storage import densified_bytes
from foretell.ops.threads import is_banded
from foretell.ops.work import CostRule, Work, one_pass

_IMAGES, _FILTERS, _OUTPUTS = MatrixRole.IMAGES, MatrixRole.FILTERS, MatrixRole.OUTPUTS

CONV2D = window_operator("conv2d", (_IMAGES, _FILTERS), _OUTPUTS, convolution.convolve, "conv2d")
CONV2D_BACKWARD_FILTER, CONV2D_BACKWARD_DATA = (
    window_operator(name, (given, _OUTPUTS), result, kernel, name, steps)
    for name, given, result, kernel, steps in (
        ("conv2d_backward_filter", _IMAGES, _FILTERS, convolution.filter_gradient, 1),
        ("conv2d_backward_data", _FILTERS, _IMAGES, convolution.image_gradient, 1.7),
    )
)
MAX_POOL = window_operator("max_pool", (_IMAGES,), _OUTPUTS, pooling.maxima, "maxpooling", 1.5)
AVG_POOL = window_operator("avg_pool", (_IMAGES,), _OUTPUTS, pooling.averages, "avgpooling", 1.3)
MAX_POOL_BACKWARD, AVG_POOL_BACKWARD = (
    window_operator(name, (_IMAGES, _OUTPUTS), _IMAGES, kernel, opcode, steps)
    for name, kernel, opcode, steps in (
        ("max_pool_backward", pooling.maxima_gradient, "maxpooling_backward", 6),
        ("avg_pool_backward", pooling.averages_gradient, "avgpooling_backward", 2.4),
    )
)


def _matrices(*names: str) -> tuple[Parameter, ...]:
    return tuple(Parameter(name, MATRIX) for name in names)


def _dense_passes(passes: int, blocks: int = 0) -> CostRule:
    """A cost rule of `passes` over the images as dense elements, with scratch for `blocks`."""

    def cost(result: Info, images: Info, *others: Info) -> Work:
        scratch = densified_bytes(images, *others)
        traffic = 2 * passes * images.elements * ELEMENT_BYTES + scratch
        working = blocks * block_bytes(images.max_rows, images.max_cols)
        return Work(passes * images.elements, traffic, scratch + working)

    return cost


def _shifting_cost(result: Info, images: Info, bias: Info) -> Work:
    shared = is_banded(result.max_rows, result.max_cols)
    return _dense_passes(1)(result, images, bias)._replace(shared=shared)


def _scaling_cost(result: Info, images: Info, bias: Info) -> Work:
    work = one_pass(copies=images.sparse)(result, images, bias)
    return work._replace(claimed_scratch=2 * densified_bytes(images))  # if a factor is not finite


BIAS_ADD = Operator(
    name="bias_add",
    parameters=_matrices("input", "bias"),
    rule=channels.add_rule,
    kernel=channels.add,
    cost=_shifting_cost,
    partition=by_first_operand(),
    shown_as=("BIASADD", "bias_add"),
)
BIAS_MULTIPLY = Operator(
    name="bias_multiply",
    parameters=_matrices("input", "bias"),
    rule=channels.multiply_rule,
    kernel=channels.multiply,
    cost=_scaling_cost,
    partition=by_first_operand(),
    shown_as=("BIASMULT", "bias_multiply"),
)
BATCH_NORM2D = Operator(
    name="batch_norm2d",
    parameters=(
        *_matrices("input", "scale", "shift", "ema_mean", "ema_var"),
        Parameter("mode", TEXT),
        Parameter("epsilon", NUMBER),
        Parameter("momentum", NUMBER),
    ),
    results=5,
    rule=channels.normalize_rule,
    kernel=channels.normalize,
    cost=_dense_passes(4),
    shown_as=("fcall _internal BATCH_NORM2D", "batch_norm2d"),
)
BATCH_NORM2D_BACKWARD = Operator(
    name="batch_norm2d_backward",
    parameters=(
        *_matrices("input", "dout", "scale"),
        Parameter("epsilon", NUMBER),
        *_matrices("cache_mean", "cache_inv_var"),
    ),
    results=3,
    rule=channels.gradients_rule,
    kernel=channels.gradients,
    cost=_dense_passes(7, blocks=3),
    shown_as=("fcall _internal BATCH_NORM2D_BACKWARD", "batch_norm2d_backward"),
)

_LAYER = _matrices("X", "W", "bias", "out0", "c0")
LSTM = Operator(
    name="lstm",
    parameters=(*_LAYER, Parameter("return_sequences", FLAG)),
    results=5,
    rule=recurrent.forward_rule,
    kernel=recurrent.forward,
    cost=recurrent.forward_cost,
    shown_as=("fcall _internal LSTM", "lstm"),
)
LSTM_BACKWARD = Operator(
    name="lstm_backward",
    parameters=(
        *_LAYER,
        Parameter("given_sequences", FLAG),
        *_matrices("dout", "dc"),
        *[Parameter(name, MATRIX, None) for name in ("cache_out", "cache_c", "cache_ifog")],
    ),
    results=5,
    rule=recurrent.backward_rule,
    kernel=recurrent.backward,
    cost=recurrent.backward_cost,
    shown_as=("fcall _internal LSTM_BACKWARD", "lstm_backward"),
)

ROW_CLASS_MEET = Operator(
    name="rowClassMeet",
    aliases=("rcm",),
    parameters=_matrices("A", "B"),
    results=2,
    rule=class_meet.rule,
    kernel=class_meet.meet,
    cost=class_meet.cost,
    shown_as=("fcall _internal RCM", "rcm"),
)
