"""Random CPlans with operands."""

import math
import random

import numpy as np

from foretell import catalog
from foretell.kernels.cplan import Layout, Template
from foretell.ops.fusion_roles import Elementwise
from foretell.ops.matrices.numpy_elements import derived_operators
from foretell.ops.operator import Operator
from tests.backends.plans import Plan

ELEMENT_OPERATORS = {
    x.name: len(x.parameters)
    for x in (*catalog.definitions(), *derived_operators())
    if isinstance(x, Operator) and isinstance(x.fusion, Elementwise)
}

# From small whole numbers, these give small whole numbers. Sums of those are exact in any order,
# so whatever the plan, the kernel must match the reference to the last bit.
_EXACT = ["+", "-", "*", "+", "-", "*", "<minus>", "abs", "pmin", "pmax", "<", ">=", "==", "!="]
_EXACT += ["&", "|", "!", "ifelse", "replace", "%%", "sign", "round", "is.nan", "<square>"]
_LARGEST_EXACT = 2**36
_WIDTHS = [2, 3, 4, 5, 7, 8, 9, 10, 16, 17, 33, 100, 259]
_HEIGHTS = [1, 2, 3, 4, 5, 7, 8, 17, 63, 130, 1001, 5003]


class GeneratedPlan:
    def __init__(self, seed, template, size, widths=None, heights=_HEIGHTS):
        self._random = random.Random(seed)
        self._elements = np.random.default_rng(seed)
        self._plan = Plan(template)
        self._is_element = template is not Template.ROW
        self._height = self._random.choice(heights)
        self._columns = self._random.choice([1, 3, 41]) if self._is_element else 1
        widths = widths or self._random.choice([_WIDTHS, _WIDTHS[:8]])
        self._widths = [1] if self._is_element else [1, *self._random.sample(widths, 2)]
        self._specials = self._random.choice([0, 0, 1, 3])
        self._bounds = {}
        self.operands = []

        self._operand(Layout.ROWS, self._widths[-1])
        while len(self._plan.nodes) < size:
            along_rows = [] if self._is_element else [self._along_rows, self._product]
            self._random.choice([self._element] * 4 + along_rows)()
        last = self._element()
        others = [self._output() for _ in range(self._random.randrange(4))]
        self.cplan = self._plan.giving(self._output(last), *others)

    def _operand(self, layout, width, shape=None):
        if layout is Layout.SCALAR:
            self.operands.append(self._random.choice([True, -2, 3.0, 0.0, -1.0]))
            at = self._plan.scalar()
        elif layout is Layout.SHARED:
            self.operands.append(self._matrix(shape or (1, width)))
            at = self._plan.shared(width)
        elif not self._is_element and self._random.random() < 0.25:
            self.operands.append(self._matrix((self._height, width + 3))[:, 2:-1])
            at = self._plan.rows(width, stride=width + 3)
        else:
            self.operands.append(self._matrix((self._height, width * self._columns)))
            at = self._plan.rows(width)
        self._bounds[at] = 4
        return at

    def _matrix(self, shape):
        elements = self._elements.integers(-4, 5, shape).astype(float)
        for _ in range(self._specials * (elements.size > 20)):
            special = self._random.choice([math.nan, math.inf, -math.inf, -0.0])
            elements.flat[self._random.randrange(elements.size)] = special
        elements.flags.writeable = False
        return elements

    def _with_rows(self, widths=None):
        """Recent nodes are likelier, which makes deep plans."""
        widths = widths or self._widths
        nodes = self._plan.nodes
        known = [
            at
            for at in self._bounds
            if nodes[at].layout is Layout.ROWS and nodes[at].width in widths
        ]
        if not known or self._random.random() < 0.1:
            return self._operand(Layout.ROWS, self._random.choice(widths))
        return self._random.choice(known[-self._random.choice([2, 4, 50]) :])

    def _apply(self, op, inputs, bound):
        at = self._plan(op, *inputs)
        if bound <= _LARGEST_EXACT // 2**10:
            self._bounds[at] = bound
        return at

    def _element(self):
        op = self._random.choice(_EXACT)
        inputs = [self._with_rows()]
        width = self._plan.nodes[inputs[0]].width
        width = self._random.choice(self._widths) if width == 1 else width
        while len(inputs) < ELEMENT_OPERATORS[op]:
            kind = self._random.choice([Layout.ROWS] * 4 + [Layout.SHARED, Layout.SCALAR, None])
            if kind is Layout.ROWS:
                inputs.append(self._with_rows([1, width]))
            elif kind is None:
                inputs.append(self._random.choice([0.0, 1.0, -3.0, 2.0]))
            else:
                inputs.append(self._operand(kind, self._random.choice([1, width])))
        self._random.shuffle(inputs)
        bounds = [4 if type(x) is float else self._bounds[x] for x in inputs]
        bound = bounds[0] * bounds[-1] if op in ("*", "<square>") else sum(bounds)
        at = self._apply(op, inputs, bound)
        return at if at in self._bounds else self._apply("%%", [at, 7.0], 7)

    def _along_rows(self):
        source = self._with_rows()
        width = self._plan.nodes[source].width
        op = self._random.choice(["rowSums", "rowMins", "rowMaxs", "%*%"])
        vector = [self._operand(Layout.SHARED, width, (width, 1))] if op == "%*%" else []
        self._apply(op, [source, *vector], self._bounds[source] * width * 4)

    def _product(self):
        source, columns = self._with_rows(), self._random.choice(self._widths)
        depth = self._plan.nodes[source].width
        op, shape = self._random.choice([("%*%", (depth, columns)), ("%*%t", (columns, depth))])
        right = self._operand(Layout.SHARED, depth * columns, shape)
        self._apply(op, [source, right], self._bounds[source] * depth * 4)

    def _output(self, source=None):
        source = self._with_rows() if source is None else source
        ops = [None, "sum", "mean", "min", "max"]
        if not self._is_element:
            ops += [None, "rowMeans", "colSums", "colMeans", "colMins", "colMaxs", "t%*%", "t%*%"]
        op = self._random.choice(ops)
        if op != "t%*%":
            return self._plan(op, source) if op else source
        other = self._with_rows()
        factors = [
            source,
            other if self._bounds[other] <= 5 else self._apply("%%", [other, 5.0], 5),
        ]
        self._random.shuffle(factors)
        return self._plan(op, *factors)
