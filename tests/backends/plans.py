"""Builds CPlans by hand, working out each node's layout and width."""

from foretell import catalog
from foretell.backends.cpu import LlvmBackend
from foretell.kernels.cplan import CONSTANT, INPUT, CNode, CPlan, Layout, Template
from foretell.ops.fusion_roles import Axis, Elementwise, Reduce
from tests.support.operators import RecordingContext


class Plan:
    """A node is its position, and a float stands for a constant."""

    def __init__(self, template=Template.ROW):
        self.template = template
        self.nodes = []

    def add(self, node):
        self.nodes.append(node)
        return len(self.nodes) - 1

    def rows(self, width=1, stride=0):
        return self.add(CNode(INPUT, Layout.ROWS, width, stride=stride))

    def shared(self, width):
        return self.add(CNode(INPUT, Layout.SHARED, width))

    def scalar(self):
        return self.add(CNode(INPUT, Layout.SCALAR))

    def __call__(self, op, *inputs):
        inputs = tuple(
            self.add(CNode(CONSTANT, Layout.SCALAR, value=x)) if type(x) is float else x
            for x in inputs
        )
        role = catalog.operator(op).fusion
        layout, width = Layout.ROWS, max(self.nodes[at].width for at in inputs)
        if isinstance(role, Reduce):
            layout = Layout.ROWS if role.axis is Axis.ROWS else Layout.TOTAL
            width = width if role.axis is Axis.COLUMNS else 1
        elif not isinstance(role, Elementwise):
            left, right = (self.nodes[at].width for at in inputs)
            if role.left_transposed:
                layout, width = Layout.TOTAL, left * right
            else:
                width = right // left if left else 1
        return self.add(CNode(op, layout, width, inputs))

    def giving(self, *outputs):
        return CPlan(self.template, tuple(self.nodes), outputs)


def prepare(cplan, vector_width=None, threads=1):
    return LlvmBackend(RecordingContext(threads=threads), vector_width=vector_width).prepare(cplan)


def element_kernel(op, arity=1, vector_width=None):
    plan = Plan(Template.CELL)
    kernel = prepare(plan.giving(plan(op, *[plan.rows() for _ in range(arity)])), vector_width)
    return lambda *columns: kernel(*[x.reshape(-1, 1) for x in columns])[0].ravel()
