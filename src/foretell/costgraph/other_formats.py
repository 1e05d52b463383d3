"""Tells profiles and models of other formats from a damaged cost graph, and says what to do."""

from __future__ import annotations

import re

from foretell.costgraph.schema import parsed
from foretell.errors import ScriptError

_FOR_TENSORFLOW = "For a run of TensorFlow, give the RunMetadata of a traced Session.run."
_FOR_PYTORCH = "For PyTorch, foretell explain SCRIPT.py -o graph.pb writes a cost graph."
_FOR_ONNX = "foretell explain MODEL.onnx -o graph.pb writes a model's cost graph"

XSPACE = (
    "an XSpace profile (.xplane.pb) of TensorFlow 2 or JAX, which foretell does not read. "
    f"XProf, TensorBoard's profiler, opens it. {_FOR_TENSORFLOW}"
)
CHROME_TRACE = (
    "a Chrome trace, which foretell does not read. Perfetto opens it. "
    f"{_FOR_TENSORFLOW} {_FOR_PYTORCH} For ONNX Runtime, {_FOR_ONNX}, and --analyze measures it."
)
_TFPROF = f"a profile of tfprof, which foretell does not read. {_FOR_TENSORFLOW}"
_PPROF = f"a pprof profile, which foretell does not read. pprof opens it. {_FOR_TENSORFLOW}"
_PERFETTO = f"a Perfetto trace, which foretell does not read. Perfetto opens it. {_FOR_TENSORFLOW}"

# What each starts with. A SavedModel starts as an ONNX model of version 1 would.
_BY_HEAD = {
    rb"\x08[\x03-\x1f][\x12\x1a\x22\x28\x32\x3a]": f"an ONNX model. {_FOR_ONNX}.",
    rb"(?s)....TFL3": "a TensorFlow Lite model, which holds no costs. Its benchmark tool times it.",
    rb"NVIDIA Tegra Profiler Report": f"a report of Nsight Systems, which opens it. {_FOR_PYTORCH}",
    rb"\x80[\x02-\x05]": f"a pickle, such as a memory snapshot of PyTorch. {_FOR_PYTORCH}",
    rb'(?s)....\0\0\0\0\{"': f"a safetensors file, which holds only weights. {_FOR_PYTORCH}",
}
_TRACE_EVENTS = re.compile(r'"traceEvents"\s*:\s*\[')
_LIST_OF_EVENTS = re.compile(r'\s*\[\s*\{[^\]]{0,1000}?"ph"\s*:')
_PLANE = re.compile(r"/(host|device):|Task Environment|Host ")
_OP = re.compile(r"_?[A-Z]\w*")


def named(file: str, what: str) -> ScriptError:
    return ScriptError(f"{file} is {what}")


def by_head(head: bytes) -> str | None:
    return next((what for start, what in _BY_HEAD.items() if re.match(start, head)), None)


def is_chrome_trace(json_text: str) -> bool:
    """Judges by a pattern, since such a file may be huge, and need not close its brackets."""
    return bool(_LIST_OF_EVENTS.match(json_text) or _TRACE_EVENTS.search(json_text))


def profile_in(data: bytes) -> str | None:
    """Describes the data, if it is another tool's profile that is also binary protobuf."""
    if (space := parsed("XSpace", data)) and any(_PLANE.match(x.name) for x in space.planes):
        return XSPACE
    if (ops := parsed("ProfileProto", data)) and any(_OP.fullmatch(x.value.op) for x in ops.nodes):
        return _TFPROF
    if (samples := parsed("Pprof", data)) and samples.sample_type and b"" in samples.strings[:1]:
        return _PPROF
    if (trace := parsed("Trace", data)) and any(x.sequence and x.track_event for x in trace.packet):
        return _PERFETTO
    return None
