"""A CPlan of each kind that the CUDA generator tells apart."""

from foretell.kernels.cplan import Template
from tests.backends.plans import Plan


def cell():
    plan = Plan(Template.CELL)
    return plan.giving(plan("*", plan("exp", plan.rows()), plan("+", plan.rows(), plan.scalar())))


def multi_aggregate():
    plan = Plan(Template.MULTI_AGGREGATE)
    cells = plan("-", plan.rows(), plan.shared(1))
    return plan.giving(*[plan(name, cells) for name in ("sum", "mean", "min", "max")])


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
    cells = plan(
        "+", plan("*", plan.rows(width, stride=width + 3), plan.shared(width)), plan.rows()
    )
    return plan.giving(cells, plan("colMins", cells), plan("mean", cells))


KINDS = {
    "cell": cell(),
    "multi-aggregate": multi_aggregate(),
    "short rows": softmax(10),
    "a row for each warp": chain(200),
    "a row for each block": softmax(2000),
    "small matrix": chain(50, 5),
    "widening product": widening_product(),
    "tiles of a view": broadcast(5000),
    "around a large product": chain(300, 40),
    "around long rows": softmax(5000),
}
