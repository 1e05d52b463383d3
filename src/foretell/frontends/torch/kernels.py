"""Maps ATen's operators onto the core's cost rules, and onto the kernels that are calibrated."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from foretell.frontends.torch import products
from foretell.frontends.torch.tasks import Applied, Task, bytes_of, dtype_name, info_of
from foretell.ops.core.family import one_pass

UNTOUCHED = "allocation"

# The kernel whose rate applies, and its operators. An operator's backward pass, and its form on
# lists, take its row unless they have their own. A row without a rule below makes one pass.
_OPERATORS = {
    UNTOUCHED: "empty empty_like empty_strided empty_permuted new_empty new_empty_strided resize",
    "fill": """zeros zeros_like new_zeros ones ones_like new_ones full full_like new_full fill zero
        scalar_tensor eye arange linspace slice_backward select_backward diagonal_backward""",
    "copy": "clone copy to_copy cat stack repeat constant_pad_nd flip roll slice_scatter "
    "pack_padded_sequence",
    "arithmetic": """add sub rsub mul div neg abs sign sgn relu threshold leaky_relu hardtanh clamp
        clamp_min clamp_max maximum minimum addcmul addcdiv lerp reciprocal floor ceil round trunc
        hardswish hardsigmoid mse_loss smooth_l1_loss huber_loss sigmoid_backward tanh_backward
        prelu_kernel native_dropout_backward amp_foreach_non_finite_check_and_unscale
        amp_update_scale""",
    "choice": """where masked_fill eq ne lt le gt ge isnan isinf logical_and logical_or logical_not
        logical_xor bitwise_and bitwise_or bitwise_xor bitwise_not and or xor tril triu nan_to_num
        equal""",
    "root": "sqrt rsqrt",
    "function": "exp exp2 log log2 log10 sigmoid silu elu glu sin cos erf",
    "tanh": "tanh",
    "gelu": "gelu",
    "power": """pow remainder fmod floor_divide log1p expm1 tan asin acos atan atan2 sinh cosh
        erfinv softplus mish log_sigmoid_forward log_sigmoid_backward binary_cross_entropy
        binary_cross_entropy_with_logits xlogy polar""",
    "reduce": "sum mean prod amax amin any all is_all_true norm linalg_vector_norm nansum",
    "search": "max min argmax argmin aminmax cumsum cumprod var std var_mean std_mean nonzero",
    "top k": "topk median kthvalue",
    "sort": "sort unique2 unique_dim unique_consecutive searchsorted bucketize",
    "softmax": "softmax log_softmax safe_softmax masked_softmax logsumexp",
    "softmax backward": "softmax_backward_data log_softmax_backward_data",
    "layer norm": "native_layer_norm native_group_norm fused_rms_norm weight_norm_interface",
    "batch norm": "native_batch_norm native_batch_norm_legit native_batch_norm_legit_no_training",
    "batch norm backward": "native_batch_norm_backward",
    "max pool": "max_pool2d_with_indices max_pool3d_with_indices adaptive_max_pool2d",
    "max pool backward": "max_pool2d_with_indices_backward max_pool3d_with_indices_backward",
    "average pool": "avg_pool2d avg_pool3d adaptive_avg_pool2d adaptive_avg_pool3d",
    "resize": """upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_linear1d
        upsample_bilinear2d upsample_bicubic2d upsample_trilinear3d reflection_pad1d
        reflection_pad2d replication_pad1d replication_pad2d im2col col2im pixel_shuffle""",
    "normal": "randn randn_like normal",
    "uniform": "rand rand_like uniform randint randint_like random",
    "bernoulli": "bernoulli native_dropout exponential multinomial randperm",
    "gather": "embedding index_select",
    "pick": "index gather take masked_select nll_loss_forward nll_loss2d_forward",
    "scatter": """index_put index_put_impl index_add index_copy index_fill scatter scatter_add
        scatter_reduce embedding_dense_backward nll_loss_backward nll_loss2d_backward bincount""",
    "update": "fused_adam fused_adamw fused_sgd fused_adagrad",
    "product": "mm addmm bmm baddbmm mv addmv dot addmm_activation",
    "convolution": "convolution",
    "attention": """scaled_dot_product_flash_attention_for_cpu scaled_dot_product_flash_attention
        scaled_dot_product_efficient_attention""",
    "recurrence": "mkldnn_rnn_layer",
}
_KERNELS = {name: kernel for kernel, names in _OPERATORS.items() for name in names.split()}
_ONE_PASS = one_pass()
_SHAPED_LIKE = ("_like", "new_")
_OVERWRITING = ("copy", "fill", "zero", "normal", "uniform", "random", "bernoulli")
_CHEAP_EXPONENTS = {2: "arithmetic", 3: "arithmetic", -1: "arithmetic", 0.5: "root", -0.5: "root"}
_LISTS = "foreach_"


def task_of(call: Applied) -> Task:
    """Returns a call's work. An operator that is not in the table is priced by its memory
    traffic."""
    name = call.name.removeprefix(_LISTS)
    kernel = _KERNELS.get(name) or _KERNELS.get(name.removesuffix("_backward"))
    if kernel is None:
        return _passing("arithmetic", call)._replace(is_known=False)
    if kernel == "update" or name != call.name:
        return _on_lists(kernel, call)
    if kernel in _PRODUCTS:
        return _PRODUCTS[kernel](call)
    return _RULES.get(kernel, _passing)(kernel, call)


def _passing(kernel: str, call: Applied) -> Task:
    read = call.operands
    if call.name in _OVERWRITING or any(x in call.name for x in _SHAPED_LIKE):
        read = read[1:]
    if not (tensors := [*call.results, *read]):
        return Task(kernel, 0, 0)
    steps, largest = _ONE_PASS(*map(info_of, tensors)).flops, max(tensors, key=bytes_of)
    traffic = sum(map(bytes_of, tensors))
    if kernel in ("copy", "arithmetic") and len({_fastest_axis(x) for x in tensors} - {None}) > 1:
        kernel = "transpose"
    return Task(kernel, steps, traffic, dtype_name(largest))


def _fastest_axis(tensor: Any) -> int | None:
    """Returns the axis with the smallest stride, counted from the end, or None if order is
    irrelevant."""
    axes = [(x, at) for at, x in enumerate(tensor.stride(), -tensor.dim()) if tensor.shape[at] > 1]
    return min(axes)[1] if len(axes) > 1 and min(axes)[0] else None


def _on_lists(kernel: str, call: Applied) -> Task:
    first = next(iter(call.given.values()))
    size = sum(map(bytes_of, first))
    written = 0 if call.results else size * (3 if kernel == "update" else 1)
    kernel = _CHEAP_EXPONENTS.get(_exponent(call), kernel)
    return Task(kernel, size / 8, call.traffic + written, dtype_name(first[0]))


def _exponent(call: Applied) -> float:
    exponent = call.given.get("exponent")
    return exponent if isinstance(exponent, int | float) else math.nan


def _power(kernel: str, call: Applied) -> Task:
    return _passing(_CHEAP_EXPONENTS.get(_exponent(call), kernel), call)


def _gathering(kernel: str, call: Applied) -> Task:
    """A gather reads only the elements that it selects."""
    elements = max(x.numel() for x in (*call.results, *call.operands[1:]))
    result = call.results[0]
    is_of_rows = call.name == "index" and len(call.given["indices"]) < call.operands[0].dim()
    size = float(elements * result.element_size())
    return Task("gather" if is_of_rows else kernel, size / 8, 2 * size, dtype_name(result))


def _scattering(kernel: str, call: Applied) -> Task:
    """A scatter that does not work in place first fills its result."""
    result, operands = call.results[0], call.operands
    moved = [x for x in operands if x is not result and x.shape != result.shape] or operands
    size = float(max(x.numel() for x in moved) * result.element_size())
    filled = bytes_of(result) * (not any(x is result for x in operands))
    return Task(kernel, size / 8, 3 * size + filled, dtype_name(result))


def _sorting(kernel: str, call: Applied) -> Task:
    task, tensor = _passing(kernel, call), call.operands[0]
    length = tensor.shape[call.given["dim"]] if call.name == "sort" and tensor.dim() else None
    return task._replace(steps=tensor.numel() * math.log2(2 + (length or tensor.numel())))


def _pooling(kernel: str, call: Applied) -> Task:
    task = _passing(kernel, call)
    window = call.given.get("kernel_size") or [1]
    area = math.prod(window) if len(window) > 1 else window[0] ** 2
    elements = min(x.numel() for x in (*call.results, *call.operands))
    return task._replace(steps=max(task.steps, elements * area / 2))


_PRODUCTS: dict[str, Callable[[Applied], Task]] = {
    "product": products.product,
    "convolution": products.convolution,
    "attention": products.attention,
    "recurrence": products.recurrence,
}
_RULES: dict[str, Callable[[str, Applied], Task]] = {
    UNTOUCHED: lambda kernel, _: Task(kernel, 0, 0),
    "power": _power,
    "gather": _gathering,
    "pick": _gathering,
    "scatter": _scattering,
    "sort": _sorting,
    "max pool": _pooling,
    "average pool": _pooling,
}
