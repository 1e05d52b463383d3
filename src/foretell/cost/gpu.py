"""A GPU, as a machine profile, its driver or its data sheet describes it."""

from __future__ import annotations

from typing import NamedTuple

from foretell.settings import Settings

DATA_SHEET, DRIVER, CALIBRATED = "data sheet", "driver", "calibrated"

_SHARE_OF_PEAK = 0.85
"""What kernels are taken to reach of a figure that was not measured."""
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
    """These two are of float64 a second: in kernels, and in large products."""
    float32_flops: float
    """In both. Integers are priced by it too."""
    upload_bandwidth: float = 1e10
    download_bandwidth: float = 4e9
    """Into fresh pages."""
    launch_seconds: float = 4e-5
    """What this process spends on an instruction."""
    wait_seconds: float = 3e-5
    """To pass a small value either way."""
    compile_seconds: float = 0.1
    start_seconds: float = 1.5
    host_bytes: float = 5e8
    """These two are to load CuPy and CUDA."""
    origin: str = "profile"
    budget: float | None = None
    """For matrices and arrays; None for all that the card can spare."""

    def room(self) -> float:
        spare = max(0.0, self.memory * _USABLE_SHARE - _BYTES_OF_A_CONTEXT)
        return min(spare, self.budget or spare)


def _at_peak(name: str, memory: float, peaks: tuple[float, ...], origin: str) -> Gpu:
    bandwidth, flops, blas_flops, float32_flops = (x * _SHARE_OF_PEAK for x in peaks)
    return Gpu(name, memory, bandwidth, flops, blas_flops, float32_flops, origin=origin)


# From NVIDIA's data sheets. Where those leave out float64, it is the known fraction of float32.
CARDS = {
    "a100": _at_peak("A100 SXM 80GB", 80e9, (2.039e12, 9.7e12, 19.5e12, 19.5e12), DATA_SHEET),
    "h100": _at_peak("H100 SXM", 80e9, (3.35e12, 34e12, 67e12, 67e12), DATA_SHEET),
    "l4": _at_peak("L4", 24e9, (3e11, 30.3e12 / 64, 30.3e12 / 64, 30.3e12), DATA_SHEET),
    "rtx4090": _at_peak(
        "RTX 4090", 24e9, (1.008e12, 82.6e12 / 64, 82.6e12 / 64, 82.6e12), DATA_SHEET
    ),
    "t4": _at_peak("T4", 16e9, (3.2e11, 8.1e12 / 32, 8.1e12 / 32, 8.1e12), DATA_SHEET),
}
_USUAL_CARD = "a100"


def gpu_for(described: Gpu | None, settings: Settings) -> Gpu:
    """A card's name comes first, then a profile's word, then the card that is present."""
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
