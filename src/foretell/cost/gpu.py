"""A GPU, as a machine profile, its driver or its data sheet describes it."""

from __future__ import annotations

from typing import Any, NamedTuple

from foretell.settings import Settings

DATA_SHEET, DRIVER, CALIBRATED = "data sheet", "driver", "calibrated"

_SHARE_OF_PEAK = 0.85
"""The share of an unmeasured peak rate that kernels are assumed to reach."""
_USABLE_SHARE = 0.95
_BYTES_OF_A_CONTEXT = 6e8
_FP32_LANES = 128
_FP32_LANES_BEFORE_AMPERE = 64


class Gpu(NamedTuple):
    name: str
    memory: float
    bandwidth: float
    flops: float
    blas_flops: float
    """The float64 flops a second, in kernels (`flops`) and in large products."""
    float32_flops: float
    """The rate in both kernels and products. It is used for integers too."""
    upload_bandwidth: float = 1e10
    download_bandwidth: float = 4e9
    """The rate of a download into fresh pages."""
    launch_seconds: float = 4e-5
    """The host's time for each instruction."""
    wait_seconds: float = 3e-5
    """The time to pass a small value either way."""
    compile_seconds: float = 0.1
    start_seconds: float = 1.5
    host_bytes: float = 5e8
    """The time and the host memory to load CuPy and CUDA."""
    origin: str = "profile"
    budget: float | None = None
    """The bytes allowed for matrices and arrays; None for all that the card can spare."""
    tf32_flops: float | None = None
    float16_flops: float | None = None
    bfloat16_flops: float | None = None
    """The last three are the rates of dense products on tensor cores, summed in float32. Each is
    None if the card has no such cores, or the rate is unknown."""

    def product_flops(self, dtype: str, *, may_use_tf32: bool = False) -> float:
        """The rate of large products and convolutions, by the name of their operands' type."""
        rates = {
            "float64": self.blas_flops,
            "float32": self.tf32_flops if may_use_tf32 else None,
            "float16": self.float16_flops,
            "bfloat16": self.bfloat16_flops,
        }
        return rates.get(dtype) or self.float32_flops

    def room(self) -> float:
        spare = max(0.0, self.memory * _USABLE_SHARE - _BYTES_OF_A_CONTEXT)
        return min(spare, self.budget or spare)


def _at_peak(name: str, memory: float, peaks: tuple[float, ...], origin: str) -> Gpu:
    bandwidth, flops, blas_flops, float32_flops = (x * _SHARE_OF_PEAK for x in peaks)
    return Gpu(name, memory, bandwidth, flops, blas_flops, float32_flops, origin=origin)


def _card(
    name: str,
    gigabytes: float,
    bandwidth: float,
    *,
    float64: tuple[float, float],
    float32: float,
    **on_tensor_cores: float,
) -> Gpu:
    """The rates are in units of 1e12 a second."""
    peaks = tuple(1e12 * x for x in (bandwidth, *float64, float32))
    rates: dict[str, Any] = {
        f"{dtype}_flops": 1e12 * x * _SHARE_OF_PEAK for dtype, x in on_tensor_cores.items()
    }
    return _at_peak(name, gigabytes * 1e9, peaks, DATA_SHEET)._replace(**rates)


# docs/gpu.md names NVIDIA's documents. Where those leave out float64, it is the known fraction of
# float32. Where they give a tensor core's rate "with sparsity", the dense one is half of that.
# fmt: off
CARDS = {
    "a100": _card("A100 SXM 80GB", 80, 2.039, float64=(9.7, 19.5), float32=19.5,
                  tf32=156, float16=312, bfloat16=312),
    "h100": _card("H100 SXM", 80, 3.35, float64=(34, 67), float32=67,
                  tf32=494.7, float16=989.4, bfloat16=989.4),
    "l4": _card("L4", 24, 0.3, float64=(30.3 / 64, 30.3 / 64), float32=30.3,
                tf32=60, float16=121, bfloat16=121),
    "rtx4090": _card("RTX 4090", 24, 1.008, float64=(82.6 / 64, 82.6 / 64), float32=82.6,
                     tf32=82.6, float16=165.2, bfloat16=165.2),
    "t4": _card("T4", 16, 0.32, float64=(8.1 / 32, 8.1 / 32), float32=8.1, float16=65),
}
# fmt: on
_USUAL_CARD = "a100"


def gpu_for(described: Gpu | None, settings: Settings) -> Gpu:
    """The GPU to plan for: a named card, or else the profile's, or else the one that is present."""
    gpu = CARDS.get(str(settings.gpu), described)
    if gpu is None and settings.machine is None:
        gpu = present_gpu()
    return (gpu or CARDS[_USUAL_CARD])._replace(budget=settings.gpu_memory)


def present_gpu() -> Gpu | None:
    from foretell.backends.cuda.library import cp, why_unusable

    if why_unusable():
        return None
    device = cp.cuda.Device()
    facts, card = device.attributes, cp.cuda.runtime.getDeviceProperties(device.id)
    is_narrow = (card["major"], card["minor"]) <= (8, 0)
    lanes = facts["MultiProcessorCount"] * (_FP32_LANES_BEFORE_AMPERE if is_narrow else _FP32_LANES)
    ratio = facts["SingleToDoublePrecisionPerfRatio"]
    flops = 2e3 * facts["ClockRate"] * lanes / ratio
    bandwidth = 2e3 * facts["MemoryClockRate"] * facts["GlobalMemoryBusWidth"] / 8
    has_tensor_cores = ratio == 2 and card["major"] >= 8
    peaks = bandwidth, flops, flops * (1 + has_tensor_cores), flops * ratio
    return _at_peak(card["name"].decode(), card["totalGlobalMem"], peaks, DRIVER)
