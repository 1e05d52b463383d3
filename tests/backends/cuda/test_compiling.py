"""Every kind of kernel compiles. NVRTC needs no device for that."""

import pytest

from foretell.backends.cuda.compiling import OPTIONS, prelude
from foretell.backends.cuda.generators import UNIFORM_SOURCE
from foretell.backends.cuda.launch import expected
from foretell.backends.cuda.plans import with_plain_reductions
from foretell.ir.info import DTYPE_BYTES
from foretell.kernels.cplan import Template
from foretell.kernels.loops.matrix_plans import array_plan
from tests.backends.cuda.kinds import KINDS, Arrays, all_functions, folds
from tests.backends.generated_plans import ELEMENT_OPERATORS
from tests.backends.plans import Plan

nvrtc = pytest.importorskip("cuda.bindings.nvrtc")


def compiled(sources, architecture):
    """The assembly and the machine code of all of them together."""
    renamed = [x.replace(" fused(", f" fused{at}(") for at, x in enumerate(sources)]
    _, program = nvrtc.nvrtcCreateProgram("".join([prelude(), *renamed]).encode(), b"", 0, [], [])
    words = [x.encode() for x in (*OPTIONS, f"-arch={architecture}")]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(words), words)
    log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()
    assembly = bytearray(nvrtc.nvrtcGetPTXSize(program)[1])
    nvrtc.nvrtcGetPTX(program, assembly)
    code = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
    nvrtc.nvrtcGetCUBIN(program, code)
    nvrtc.nvrtcDestroyProgram(program)
    return assembly.decode(), code


def assert_compiles(plans, architecture):
    sources = {x: None for plan in plans for x in expected(with_plain_reductions(plan)).sources}
    assembly, code = compiled(sources, architecture)
    assert code.startswith(b"\x7fELF")
    assert all(b".text.fused%d" % at in code for at in range(len(sources)))
    return assembly


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
@pytest.mark.slow
def test_each_kind_of_kernel_on_matrices_compiles(architecture):
    assembly = assert_compiles([array_plan(x, 100_000) for x in KINDS.values()], architecture)
    assert "atom." not in assembly
    assert b".text.uniform" in compiled([UNIFORM_SOURCE], architecture)[1]


def test_each_elementwise_operator_compiles():
    plan = Plan(Template.CELL)
    operands = [plan.rows(), plan.scalar(), float("nan")]
    outputs = [plan(name, *operands[:arity]) for name, arity in ELEMENT_OPERATORS.items()]
    assert_compiles([array_plan(plan.giving(*outputs), 100)], "sm_75")


def test_each_function_and_cast_of_each_dtype_compiles():
    assert_compiles([all_functions(dtype, 100)[1] for dtype in DTYPE_BYTES], "sm_90")


def test_folds_scans_and_gathers_compile():
    assert_compiles([*map(folds, ("bool", "float16", "complex64"))], "sm_75")


def test_arithmetic_on_float32_keeps_subnormals_and_is_rounded_as_written():
    build = Arrays()
    x, y = (build.given((100,), "float32") for _ in range(2))
    result = build("np.sqrt", build("np.divide", build("np.add", build("np.multiply", x, y), y), x))
    assembly = assert_compiles([build.giving(result)], "sm_75")
    assert not any(word in assembly for word in (".ftz", "fma.", ".approx"))
