"""Every kind of kernel compiles. NVRTC needs no device for that."""

import pytest

from foretell import catalog
from foretell.backends.cuda.codegen import OPTIONS, cuda_source
from foretell.backends.cuda.generators import UNIFORM_SOURCE
from foretell.backends.cuda.stages import stages_of
from foretell.backends.cuda.tiling import tiling_for
from foretell.backends.reference import evaluate
from foretell.kernels.cplan import CONSTANT, INPUT, Template
from foretell.kernels.rounding import rounds_alike
from foretell.kernels.shapes import check_cplan
from tests.backends.cuda.kinds import KINDS
from tests.backends.generated_plans import CELL_OPERATORS, GeneratedPlan
from tests.backends.plans import Plan
from tests.support.operators import RecordingContext, assert_same, run

nvrtc = pytest.importorskip("cuda.bindings.nvrtc")
each_architecture = pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])


def compiled(source, *options):
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
    words = [x.encode() for x in (*OPTIONS, *options)]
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


def machine_code(source, architecture):
    """CuPy adds -ftz=true to whatever options it is given."""
    return compiled(source, "-ftz=true", f"--gpu-architecture={architecture}")[1]


def assert_compiles(cplan, architecture):
    code = machine_code(cuda_source(cplan, tiling_for(cplan)), architecture)
    assert code.startswith(b"\x7fELF")
    assert b".text.fused" in code


@each_architecture
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_kernel_compiles(kind, architecture):
    for stage in stages_of(KINDS[kind]):
        if stage.kernel:
            assert_compiles(stage.kernel, architecture)


@each_architecture
def test_each_cellwise_operator_compiles(architecture):
    plan = Plan(Template.CELL)
    operands = [plan.rows(), plan.scalar(), float("nan")]
    outputs = [plan(name, *operands[:arity]) for name, arity in CELL_OPERATORS.items()]
    assert_compiles(plan.giving(*outputs), architecture)


def test_no_exact_operator_flushes_subnormals():
    exact = {x: n for x, n in CELL_OPERATORS.items() if rounds_alike(catalog.operator(x).fusion, n)}
    plan = Plan(Template.CELL)
    operands = [plan.rows() for _ in range(3)]
    cplan = plan.giving(*[plan(name, *operands[:arity]) for name, arity in exact.items()])
    source = cuda_source(cplan, tiling_for(cplan))
    flushed, kept = (compiled(source, f"-ftz={x}")[0] for x in ("true", "false"))
    assert "cvt.rn.f32.f64" in flushed
    assert flushed == kept


@each_architecture
def test_the_random_generator_compiles(architecture):
    assert b".text.uniform" in machine_code(UNIFORM_SOURCE, architecture)


def test_the_kinds_cover_each_way_to_share_rows():
    tilings = [tiling_for(x) for x in KINDS.values()]
    assert None in tilings
    assert {1, 32, 256} <= {x.lanes for x in tilings if x}
    assert any(x and x.tiles > 1 for x in tilings)


@pytest.mark.parametrize("seed", range(40))
def test_the_stages_of_a_plan_compute_it(seed):
    case = GeneratedPlan(seed, Template.ROW, 12, [3, 70, 259, 2100], [1, 5])
    nodes, context = case.cplan.nodes, RecordingContext()
    inputs = [at for at, node in enumerate(nodes) if node.op == INPUT]
    values = dict(zip(inputs, case.operands, strict=True))
    values |= {at: node.value for at, node in enumerate(nodes) if node.op == CONSTANT}
    for kernel, sources, outputs in stages_of(case.cplan):
        given = [values[at] for at in sources]
        if kernel is None:
            values[outputs[0]] = run(nodes[outputs[0]].op, *[dense_copy(x) for x in given])
        else:
            check_cplan(kernel)
            assert tiling_for(kernel)
            values |= zip(outputs, evaluate(kernel, given, context), strict=True)
    expected = evaluate(case.cplan, case.operands, context)
    assert_same(tuple(values[at] for at in case.cplan.outputs), expected)


def dense_copy(value):
    return value.copy() if hasattr(value, "shape") else value
