"""Holds the forecast of unfused programs on arrays against what they then take.

    python benchmarks/forecast/arrays.py [PROGRAM ...] [--operators]

Each runs in a process of its own, on one thread. Times are CPU times, and so are those of the
calibration, so other load on the machine matters little. Memory is the peak of the process.
"""

import json
import math
import os
import resource
import subprocess
import sys
import tempfile
import time
from statistics import median

import numpy as np

import foretell as ft

RUNS = 3


def attention(q=((16, 8, 256, 64), "f4"), k=((16, 8, 256, 64), "f4"), v=((16, 8, 256, 64), "f4")):
    scores = q @ k.mT / 8
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True) @ v


def layer_norm(x=((64, 512, 512), "f4"), gain=((512,), "f4")):
    centred = x - x.mean(-1, keepdims=True)
    return centred / np.sqrt((centred**2).mean(-1, keepdims=True) + 1e-5) * gain


def perceptron(x=((30_000, 256), "f4"), a=((256, 512), "f4"), b=((512, 10), "f4")):
    return (np.tanh(x @ a) @ b).argmax(1)


def stencil(u=((200, 200, 200), "f8")):
    sides = u[2:, 1:-1, 1:-1] + u[:-2, 1:-1, 1:-1] + u[1:-1, 2:, 1:-1] + u[1:-1, :-2, 1:-1]
    return sides + u[1:-1, 1:-1, 2:] + u[1:-1, 1:-1, :-2] - 6 * u[1:-1, 1:-1, 1:-1]


def forces(places=((2000, 3), "f8")):
    apart = places[:, None] - places[None]
    return (apart * ((apart**2).sum(-1, keepdims=True) + 0.01) ** -1.5).sum(1)


def grey_images(images=((40, 480, 640, 3), "u1"), weights=((3,), "f4")):
    grey = (images * weights).sum(-1)
    return np.clip(grey * 1.2 - 10, 0, 255).astype(np.uint8)


def pooling(maps=((64, 32, 112, 112), "f4")):
    return np.maximum(maps, 0).reshape(64, 32, 56, 2, 56, 2).max((3, 5))


def channels_last(maps=((64, 32, 112, 112), "f4")):
    return maps.transpose(0, 2, 3, 1).reshape(-1, 32).std(0)


def integral_images(images=((40, 480, 640), "u1")):
    return images.cumsum(1, np.int32).cumsum(2, np.int32)


def hashing(keys=((20_000_000,), "u8")):
    mixed = (keys ^ (keys >> 33)) * 0x7F51AFD7ED558CCD
    return ((mixed ^ (mixed >> 29)) % 1000).max()


def lookups(table=((256, 64), "f4"), tokens=((4000, 128), "u1")):
    return table[tokens].mean(1)


def selection(rows=((1_000_000, 24), "f4")):
    kept = rows[rows[:, 0] >= 0]
    return np.where(kept > 0.5, kept, 0).sum(0)


def phases(field=((64, 256, 256), "c16")):
    return abs(np.exp(field * 1j) * field.conj()).mean(0)


def small_products(left=((500_000, 4, 4), "f4"), right=((500_000, 4, 4), "f4")):
    return np.concatenate([left @ right, left], 2)


PROGRAMS = {
    x.__name__: x
    for x in (
        *(attention, layer_norm, perceptron, stencil, forces, grey_images, pooling, channels_last),
        *(integral_images, hashing, lookups, selection, phases, small_products),
    )
}


def some_array(shape, dtype):
    """Made with no large temporary, which would count towards the peak."""
    elements = np.sin(np.arange(20_011.0) ** 2) ** 2 * (255 if np.dtype(dtype).kind == "u" else 1)
    array = np.empty(shape, dtype)
    for start in range(0, array.size, len(elements)):
        stretch = array.reshape(-1)[start : start + len(elements)]
        stretch[:] = elements[: len(stretch)]
    return array


def measure(name, machine):
    time.perf_counter = time.process_time  # before the profiler is loaded
    program = PROGRAMS[name]
    settings = ft.Settings(fusion="never", threads=1, machine=machine)
    inputs = [some_array(*x) for x in program.__defaults__]

    def result():
        return program(*map(ft.asarray, inputs))

    times = []
    for _ in range(RUNS):
        lazy, start = result(), time.process_time()
        lazy.compute(settings=settings)
        times.append(time.process_time() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    report = json.loads(result().explain(settings=settings, analyze=True).to_json())
    print(json.dumps([min(times), peak, report]))


def calibrate(path):
    from foretell.cost import calibration
    from foretell.cost.machine import Machine
    from foretell.cost.profiles import save_profile

    machine = calibration._with_startup(Machine(1), os.path.dirname(path))
    time.perf_counter = time.process_time
    save_profile(calibration._with_rates(machine, None), path)


def in_a_process(*arguments):
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, __file__, *arguments]
    return subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout


def main(*names, shows_operators):
    errors = []
    print("| Program | Forecast s | Actual s | Forecast MB | Actual MB |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        in_a_process("--calibrate", machine := os.path.join(folder, "machine.json"))
        for name in names or PROGRAMS:
            seconds, peak, report = json.loads(in_a_process("--measure", name, machine))
            expected = sum(x["seconds"] for x in report["lines"]), report["forecast"]["peak_bytes"]
            sizes = f"{expected[1] / 1e6:.0f} | {peak / 1e6:.0f}"
            print(f"| {name} | {expected[0]:.3f} | {seconds:.3f} | {sizes} |")
            errors.append([abs(math.log(x)) for x in (expected[0] / seconds, expected[1] / peak)])
            steps = (x for line in report["lines"] for x in line["operators"] if shows_operators)
            for step in steps:
                times = step["seconds"], step.get("actual", {}).get("seconds", 0)
                if max(times) > seconds / 25:
                    print(f"    {times[0]:.3f} {times[1]:.3f} {step['opcode']}: {step['code']}")
    for what, column in zip(("time", "memory"), zip(*errors, strict=True), strict=True):
        print(
            f"{what}: median {math.expm1(median(column)):.0%}, worst {math.expm1(max(column)):.0%}"
        )


if __name__ == "__main__":
    words = sys.argv[1:]
    if part := {"--calibrate": calibrate, "--measure": measure}.get(words[0] if words else ""):
        part(*words[1:])
    else:
        main(*[x for x in words if x != "--operators"], shows_operators="--operators" in words)
