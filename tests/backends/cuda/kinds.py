"""A plan of each kind that the GPU's schedule tells apart, and operands for it."""

import math

import numpy as np

from foretell import catalog
from foretell.errors import ScriptError
from foretell.ir.info import DTYPE_BYTES, array_info
from foretell.kernels.cplan import INPUT, ArrayNode, ArrayPlan, Layout, Template
from foretell.kernels.loops.matrix_plans import PlanBuilder, operand_shape
from foretell.ops.core.elementwise import FUNCTIONS, loop_of
from tests.backends.plans import Plan


def element():
    plan = Plan(Template.CELL)
    return plan.giving(plan("*", plan("exp", plan.rows()), plan("+", plan.rows(), plan.scalar())))


def multi_aggregate():
    plan = Plan(Template.MULTI_AGGREGATE)
    elements = plan("-", plan.rows(), plan.shared(1))
    return plan.giving(*[plan(name, elements) for name in ("sum", "mean", "min", "max")])


def softmax(width):
    plan = Plan()
    rows = plan.rows(width)
    scaled = plan("exp", plan("-", rows, plan("rowMaxs", rows)))
    shares = plan("/", scaled, plan("rowSums", scaled))
    return plan.giving(shares, plan("colMeans", shares))


def chain(width, classes=1):
    plan = Plan()
    rows = plan.rows(width)
    scores = plan("tanh", plan("%*%", rows, plan.shared(width * classes)))
    return plan.giving(plan("t%*%", rows, scores), plan("sum", scores))


def widening_product():
    plan = Plan()
    return plan.giving(plan("%*%t", plan.rows(3), plan.shared(3 * 40)))


def broadcast(width):
    plan = Plan()
    elements = plan(
        "+", plan("*", plan.rows(width, stride=width + 3), plan.shared(width)), plan.rows()
    )
    return plan.giving(elements, plan("colMins", elements), plan("mean", elements))


KINDS = {
    "cell": element(),
    "multi-aggregate": multi_aggregate(),
    "short rows": softmax(10),
    "long rows": softmax(2000),
    "too long for a total": softmax(5000),
    "a vector": chain(200),
    "a small matrix": chain(50, 5),
    "a large matrix": chain(300, 40),
    "widening product": widening_product(),
    "a view": broadcast(700),
}


def operands_for(cplan, elements):
    chance, operands = np.random.default_rng(elements), []
    rows = 1 + elements // max(x.width for x in cplan.operands if x.layout is Layout.ROWS)
    for at, node in enumerate(cplan.nodes):
        if node.op == INPUT and node.layout is Layout.SCALAR:
            operands.append(0.5)
        elif node.op == INPUT:
            height, width = operand_shape(cplan, at, rows)
            made = chance.random((height, width + 3 * bool(node.stride)))
            made /= height if node.layout is Layout.SHARED else 1
            operands.append(made[:, 2:-1] if node.stride else made)
    return operands


class Arrays(PlanBuilder):
    """Builds array plans by hand, from the names of operators."""

    def given(self, shape, dtype):
        return self.add(ArrayNode(INPUT, array_info(shape, dtype, packed=True)))

    def __call__(self, name, *operands):
        return super().__call__(catalog.operator(name), *operands)

    def giving(self, *outputs):
        return ArrayPlan(tuple(self.nodes), tuple(map(int, outputs)))


WITHOUT_CODE = {"ldexp", "spacing"}
WITH_CODE_FOR_COMPLEX = {
    *("add", "subtract", "multiply", "divide", "square", "negative", "positive", "conjugate"),
    *("absolute", "exp", "equal", "not_equal", "isnan", "isinf", "isfinite"),
}


def functions_of(dtype):
    """Those that have code for operands of this very dtype."""
    names = WITH_CODE_FOR_COMPLEX if "complex" in dtype else FUNCTIONS.keys() - WITHOUT_CODE
    names = names - {"nextafter" if dtype == "float16" else "reciprocal" * ("float" not in dtype)}
    for name in sorted(names):
        operands = (dtype,) * FUNCTIONS[name].arity
        try:
            if loop_of(name, *operands)[:-1] == operands:
                yield name
        except ScriptError:
            continue


def all_functions(dtype, length):
    """Of three operands. The last is for what NumPy refuses or leaves open with some values."""
    build = Arrays()
    x, y, tame = (build.given((length,), dtype) for _ in range(3))
    results = {
        name: build(f"np.{name}", *(x, tame if name == "power" else y)[: FUNCTIONS[name].arity])
        for name in functions_of(dtype)
    }
    for other in DTYPE_BYTES.keys() - {dtype}:
        is_open = dtype[0] in "fc" and "int" in other
        results[other] = build("np.astype", tame if is_open else x, other)
    results["where"] = build("np.where", x, x, y)
    if dtype == "uint64":
        signed = build("np.astype", y, "int64")
        results |= {"mixed": build("np.less", x, signed), "turned": build("np.less", signed, x)}
    return [*results], build.giving(*results.values())


def folds(dtype, shape=(30, 40, 50)):
    build, results = Arrays(), []
    x, kind = build.given(shape, dtype), dtype[0]
    for axes in ("0,1,2", "2", "0,1"):
        results.append(build("np.reduce", x, "add", axes, dtype, False))
    if kind != "c":
        results.append(build("np.reduce", x, "maximum", "0,2", dtype, False))
        results.append(build("np.argmin", x, 1, False))
    results.append(build("np.accumulate", x, "add", 1, dtype))
    picks = build(
        "np.remainder", build("np.arange", math.prod(shape[:2])), build("<as array>", 7, 0, "int64")
    )
    results.append(build("np.take", x, "a", picks))
    return build.giving(*results)
