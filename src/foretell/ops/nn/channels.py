"""Operators with one value for each channel of an image: biases and batch normalization."""

from __future__ import annotations

from foretell.ir.info import Info, matrix_info, results_info
from foretell.ir.sizes import UNKNOWN_SIZE, Size
from foretell.ops.claims import claim
from foretell.ops.nn.layout import require_size
from foretell.ops.nn.windows import row_blocks
from foretell.ops.parameters import OperandError
from foretell.ops.requirements import require_choice
from foretell.ops.storage import dense, densified_bytes, valid_matrix
from foretell.ops.threads import in_bands
from foretell.ops.values import Dense, Matrix, describe, is_sparse
from foretell.support.lazy import np


def _channel_count(owner: str, images: Info, vectors: dict[int, Info]) -> Size:
    """`vectors` are the operands that hold a value for each channel, by position."""
    channels = UNKNOWN_SIZE
    for at, vector in vectors.items():
        require_size(owner, at, vector.cols, 1, "column, with a value for each channel")
        channels = require_size(owner, at, vector.rows, channels, "rows, one for each channel")
    count, elements = channels.exact, images.cols.exact
    if count == 0 or (count and elements and elements % count):
        raise OperandError(
            f"{owner} cannot share the columns of {{0}} among {count} channels, "
            f"one for each row of {{{min(vectors)}}}"
        )
    return channels


def _by_channel(images: Matrix, channels: int) -> Dense:
    return dense(images).reshape(images.shape[0], channels, images.shape[1] // channels)


def _channel_sums(elements: Dense) -> Dense:
    sums: Dense = elements.sum(axis=2).sum(axis=0)
    return sums[:, None]


def _channel_products(left: Dense, right: Dense) -> Dense:
    sums: Dense = np.einsum("nci,nci->nc", left, right).sum(axis=0)
    return sums[:, None]


def add_rule(images: Info, bias: Info) -> Info:
    _channel_count("bias_add", images, {1: bias})
    return matrix_info(images.rows, images.cols)


def add(images: Matrix, bias: Matrix) -> Dense:
    elements, shifts, result = (
        _by_channel(images, bias.shape[0]),
        dense(bias),
        np.empty(images.shape),
    )
    sums = result.reshape(elements.shape)
    in_bands(lambda band: np.add(elements[band], shifts, out=sums[band]), *result.shape)
    return result


def multiply_rule(images: Info, bias: Info) -> Info:
    _channel_count("bias_multiply", images, {1: bias})
    return matrix_info(images.rows, images.cols, density=images.density, sparse=images.sparse)


def multiply(images: Matrix, bias: Matrix) -> Matrix:
    factors = dense(bias)
    if is_sparse(images) and images.nnz and np.isfinite(factors).all():
        scaled = images.copy()
        scaled.data *= factors[scaled.indices // (images.shape[1] // len(factors)), 0]
        return valid_matrix(scaled)
    claim(2 * densified_bytes(describe(images)))
    return dense(_by_channel(images, len(factors)) * factors).reshape(images.shape)


def normalize_rule(images: Info, *others: Info) -> Info:
    channels = _channel_count("batch_norm2d", images, dict(enumerate(others[:4], 1)))
    require_choice("batch_norm2d", "mode", others[4], 5, ("train", "test"))
    return results_info(matrix_info(images.rows, images.cols), *[matrix_info(channels, 1)] * 4)


def normalize(
    images: Matrix,
    scale: Matrix,
    shift: Matrix,
    running_mean: Matrix,
    running_variance: Matrix,
    mode: str,
    epsilon: float,
    momentum: float,
) -> tuple[Dense, ...]:
    elements = _by_channel(images, scale.shape[0])
    running_mean, running_variance = dense(running_mean), dense(running_variance)
    count = elements.shape[0] * elements.shape[2]
    training = mode == "train"
    mean = _channel_sums(elements) / count if training else running_mean
    result = elements - mean
    variance = _channel_products(result, result) / count if training else running_variance
    if training:
        running_mean = momentum * running_mean + (1 - momentum) * mean
        running_variance = momentum * running_variance + (1 - momentum) * variance
    inverse_deviation = 1 / np.sqrt(variance + epsilon)
    result *= inverse_deviation * dense(scale)
    result += dense(shift)
    return result.reshape(images.shape), running_mean, running_variance, mean, inverse_deviation


def gradients_rule(
    images: Info, gradient: Info, scale: Info, epsilon: Info, mean: Info, inverse_deviation: Info
) -> Info:
    owner = "batch_norm2d_backward"
    channels = _channel_count(owner, images, {2: scale, 4: mean, 5: inverse_deviation})
    rows = require_size(owner, 1, gradient.rows, images.rows, "rows in dout, as in {0}")
    cols = require_size(owner, 1, gradient.cols, images.cols, "columns in dout, as in {0}")
    return results_info(matrix_info(rows, cols), *[matrix_info(channels, 1)] * 2)


def gradients(
    images: Matrix,
    gradient: Matrix,
    scale: Matrix,
    epsilon: float,
    mean: Matrix,
    inverse_deviation: Matrix,
) -> tuple[Dense, Dense, Dense]:
    """The gradients of the images, scale and shift. `inverse_deviation` includes `epsilon`."""
    channels, inverse_deviation = scale.shape[0], dense(inverse_deviation)
    upstream = _by_channel(gradient, channels)
    count = upstream.shape[0] * upstream.shape[2]
    result = _by_channel(images, channels) - dense(mean)
    result *= inverse_deviation
    for_scale, for_shift = _channel_products(upstream, result), _channel_sums(upstream)
    factor = dense(scale) * inverse_deviation
    # The second term is zero unless `mean` is not this batch's own.
    offset = for_shift - for_scale * _channel_sums(result) / count
    for block in row_blocks(*images.shape):
        result[block] = factor * (upstream[block] - (offset + result[block] * for_scale) / count)
    return result.reshape(images.shape), for_scale, for_shift
