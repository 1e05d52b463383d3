"""Generates small DML programs whose results are well conditioned.

Two correct plans may round differently, which a comparison or a division would blow up. So each
expression records whether it is exact, and such operators get exact operands only.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

SCALAR = None
SIZES = [1, 2, 3, 5, 9, 17, 70]
LARGEST = 2.0**22
FINEST_BITS = 14


class Expression(NamedTuple):
    text: str
    bound: float
    """Of its finite values."""
    bits: float
    """After the binary point; infinite if it is rounded."""

    @property
    def exact(self):
        return self.bits <= FINEST_BITS


def rounded(text, bound):
    return Expression(text, bound, np.inf)


class ProgramMaker:
    def __init__(self, random, *, special_values, sparse):
        self.random = random
        self.special_values = special_values
        self.sparse = sparse
        self.sizes = [random.choice([0, *SIZES]) for _ in range(3)]
        self.elements = np.random.default_rng(random.randrange(2**32))
        self.inputs = {}
        self.variables = []
        self.outputs = {}
        self.lines = []

    def program(self):
        for _ in range(self.random.randint(1, 4)):
            self.random.choice(
                [
                    *[self.assignment] * 4,
                    self.branch,
                    self.loop,
                    self.call,
                    self.update,
                    self.sweep,
                    self.batches,
                ]
            )()
        return "\n".join(self.lines) + "\n"

    # Statements

    def define(self, shape, value, output=None):
        name = f"v{len(self.variables)}"
        self.variables.append((shape, value._replace(text=name)))
        if output or self.random.random() < 0.6 or not self.outputs:
            self.outputs[name] = value.bound
        return name

    def assignment(self):
        shape = self.any_shape()
        value = self.value(shape, 4)
        self.lines.append(f"{self.define(shape, value)} = {value.text}")

    def branch(self):
        shape = self.any_shape()
        test, a, b = self.exact(SCALAR, 2), self.value(shape, 2), self.value(shape, 2)
        name = self.define(shape, Expression("", max(a.bound, b.bound), max(a.bits, b.bits)))
        self.lines.append(f"if ({test.text} > 0) {name} = {a.text} else {name} = {b.text}")

    def loop(self):
        shape = self.any_shape()
        first, step = self.value(shape, 1), self.value(shape, 3)
        total = Expression("", first.bound + 6 * step.bound, max(first.bits, step.bits))
        name = self.define(shape, total)
        body = f"{name} = {name} + i * {step.text}"
        header = self.random.choice(["for (i in 1:3) {", "i = 0; while (i < 3) { i = i + 1;"])
        self.lines.append(f"{name} = {first.text}\n{header} {body} }}")

    def call(self):
        shape = self.matrix_shape()
        a, b = self.value(shape, 2), self.value(shape, 1)
        name = self.define(shape, Expression("", 2 * a.bound + b.bound, max(a.bits, b.bits)))
        # Sizes that only the run can know, so that the function's block is recompiled.
        hidden = (
            "removeEmpty(target=A, margin='rows', select=matrix(1, nrow(A), 1), empty.return=FALSE)"
        )
        operand = hidden if self.random.random() < 0.5 else "A"
        self.lines.append(
            f"f{name} = function(matrix[double] A, matrix[double] B) return (matrix[double] R) {{"
            f" R = 2 * {operand} - B }}\n{name} = f{name}({a.text}, {b.text})"
        )

    def update(self):
        rows, cols = shape = self.matrix_shape()
        if not rows or not cols:
            return self.assignment()
        whole, row = self.value(shape, 1), self.value((1, cols), 2)
        name = self.define(
            shape, Expression("", max(whole.bound, row.bound), max(whole.bits, row.bits))
        )
        at = self.random.randint(1, rows)
        return self.lines.append(f"{name} = {whole.text}\n{name}[{at}, ] = {row.text}")

    def sweep(self):
        """A loop over rows, which may be vectorized, or may carry a value from row to row."""
        rows, cols = shape = self.matrix_shape()
        if rows < 2 or not cols:
            return self.assignment()
        start, source, row = self.value(shape, 1), self.value(shape, 2), self.value((1, cols), 1)
        bound = rows * (start.bound + cols * source.bound + row.bound + rows)
        name = self.define(shape, Expression("", bound, max(start.bits, source.bits, row.bits)))
        step = self.random.choice(
            [
                f"{name}[i, ] = ({source.text})[i - 1, ] + {row.text}",
                f"{name}[i, ] = {name}[i - 1, ] - ({source.text})[i, ]",
                f"{name}[i, 1] = sum(({source.text})[i, ]) + as.scalar({name}[i, {cols}]) + i",
            ]
        )
        return self.lines.append(f"{name} = {start.text}\nfor (i in 2:{rows}) {step}")

    def batches(self):
        rows, cols = shape = self.matrix_shape()
        if not rows or not cols:
            return self.assignment()
        source, size = self.value(shape, 2), self.random.choice([2, 4, 32])
        name = self.define(SCALAR, Expression("", source.bound * rows * cols, source.bits))
        batch = f"({source.text})[first:min({rows}, first + {size - 1}), ]"
        loop = f"for (first in seq(1, {rows}, {size})) {name} = {name} + sum(abs({batch}))"
        return self.lines.append(f"{name} = 0\n{loop}")

    # Expressions

    def size(self):
        return self.random.choice([*self.sizes, self.sizes[0], 1])

    def matrix_shape(self):
        return self.size(), self.size()

    def any_shape(self):
        return SCALAR if self.random.random() < 0.35 else self.matrix_shape()

    def value(self, shape, depth):
        if depth > 0 and self.random.random() < 0.9:
            made = self.random.choice(self.forms(shape))(shape, depth - 1)
            if made is not None and made.bound <= LARGEST:
                return made
        return self.leaf(shape)

    def forms(self, shape):
        elementwise = [self.arithmetic, self.arithmetic, self.smooth, self.abrupt]
        if shape is SCALAR:
            return [*elementwise, *[self.total] * 5, self.pick]
        forms = [
            *elementwise,
            self.arithmetic,
            self.product,
            self.product,
            self.transpose,
            self.slice,
        ]
        return forms + [self.margin] * 3 * (1 in shape) + [self.diagonal, self.identity]

    def exact(self, shape, depth):
        made = self.value(shape, depth)
        return made if made.exact else self.leaf(shape, exact=True)

    def leaf(self, shape, exact=False):
        known = [x for s, x in self.variables if s == shape and (x.exact or not exact)]
        known += [
            Expression(name, 4, 1)
            for name, x in self.inputs.items()
            if np.shape(x) == (shape or ())
        ]
        if known and self.random.random() < 0.7:
            return self.random.choice(known)
        if shape is SCALAR and self.random.random() < 0.7:
            return Expression(f"({self.random.choice([0.0, 1.0, -1.0, 2.0, 0.5, -3.0])})", 4, 1)
        name = f"x{len(self.inputs)}"
        self.inputs[name] = (
            float(self.numbers((1, 1))[0, 0]) if shape is SCALAR else self.matrix(shape)
        )
        return Expression(name, 4, 1)

    def numbers(self, shape):
        elements = self.elements.integers(-8, 9, shape) / 2
        if self.special_values and elements.size and self.random.random() < 0.3:
            elements.flat[self.elements.integers(elements.size)] = self.random.choice(
                [np.nan, np.inf, -np.inf]
            )
        return elements

    def matrix(self, shape):
        if self.sparse and self.random.random() < 0.5:
            return sp.csr_array(np.where(self.elements.random(shape) < 0.2, self.numbers(shape), 0))
        return self.numbers(shape)

    def operand_shapes(self, shape):
        if shape is SCALAR:
            return [SCALAR, SCALAR]
        rows, cols = shape
        pairs = [
            [shape, shape],
            [shape, shape],
            [shape, SCALAR],
            [shape, (rows, 1)],
            [shape, (1, cols)],
        ]
        pair = self.random.choice([*pairs, [(rows, 1), (1, cols)]])
        return pair[:: self.random.choice([1, -1])]

    def arithmetic(self, shape, depth):
        a, b = (self.value(x, depth) for x in self.operand_shapes(shape))
        op = self.random.choice(["+", "-", "*", "*", "min", "max"])
        if op == "*":
            return Expression(f"({a.text} * {b.text})", a.bound * b.bound, a.bits + b.bits)
        text = f"({a.text} {op} {b.text})" if op in "+-" else f"{op}({a.text}, {b.text})"
        return Expression(text, a.bound + b.bound, max(a.bits, b.bits))

    def smooth(self, shape, depth):
        x = self.value(shape, depth)
        return self.random.choice(
            [
                x._replace(text=f"abs({x.text})"),
                x._replace(text=f"(-{x.text})"),
                Expression(f"({x.text} ^ 2)", x.bound**2, 2 * x.bits),
                rounded(f"({x.text} / 3)", x.bound),
                rounded(f"exp(-abs({x.text}))", max(1, x.bound)),
                rounded(f"log(abs({x.text}) + 1)", max(1, x.bound)),
                rounded(f"sqrt(abs({x.text}) + 1)", 1 + x.bound),
                rounded(f"tanh({x.text})", max(1, x.bound)),
                rounded(f"(1 / (1 + exp({x.text})))", max(1, x.bound)),
                rounded(f"{self.random.choice(['sin', 'cos', 'atan'])}({x.text})", max(2, x.bound)),
            ]
        )

    def abrupt(self, shape, depth):
        a, b = (self.exact(x, depth) for x in self.operand_shapes(shape))
        x = self.exact(shape, depth)
        number = "as.double" * (shape is SCALAR)
        relation = self.random.choice(["<", "<=", ">", ">=", "==", "!=", "&", "|"])
        rounding = self.random.choice(["floor", "ceil", "round", "sign"])
        divisor = b.text if self.special_values and shape is not SCALAR else f"(abs({b.text}) + 1)"
        choices = [
            Expression(f"{number}({a.text} {relation} {b.text})", 1, 0),
            Expression(f"{rounding}({x.text})", x.bound + 1, 0),
            Expression(f"({a.text} %% {divisor})", a.bound, max(a.bits, b.bits)),
            rounded(f"({a.text} / {divisor})", a.bound * 2**b.bits),
            Expression(
                f"ifelse({x.text} > 0, {a.text}, {b.text})", a.bound + b.bound, max(a.bits, b.bits)
            ),
        ]
        if self.special_values:
            choices += [rounded(f"{name}({x.text})", x.bound + 20) for name in ("log", "sqrt")]
            choices.append(Expression(f"{number}(is.nan({x.text}))", 1, 0))
        return self.random.choice(choices)

    def reduction(self, names, shape, count, depth):
        x = self.value(shape, depth)
        name = self.random.choice(names if count or self.special_values else names[:1])
        bits = np.inf if "ean" in name else x.bits
        return Expression(f"{name}({x.text})", x.bound * max(count, 1), bits)

    def total(self, _, depth):
        rows, cols = self.matrix_shape()
        names = ["sum", "sum", "mean", "min", "max"] + ["trace"] * 2 * (rows == cols)
        return self.reduction(names, (rows, cols), rows * cols, depth)

    def margin(self, shape, depth):
        count = self.size()
        by_row = shape[1] == 1 and (shape[0] != 1 or self.random.random() < 0.5)
        names = [
            ("row" if by_row else "col") + x for x in ("Sums", "Sums", "Means", "Mins", "Maxs")
        ]
        return self.reduction(
            names, (shape[0], count) if by_row else (count, shape[1]), count, depth
        )

    def product(self, shape, depth):
        inner = self.size()
        left = self.random.choice([self.value, self.transpose])((shape[0], inner), depth)
        right = self.random.choice([self.value, self.value, self.transpose])(
            (inner, shape[1]), depth
        )
        bound = left.bound * right.bound * max(inner, 1)
        return Expression(f"({left.text} %*% {right.text})", bound, left.bits + right.bits)

    def identity(self, shape, depth):
        """A formula that one of the algebraic rules is made for."""
        (rows, cols), inner = shape, self.size()
        parts = [(rows, inner), (inner, cols), (inner, cols), (inner, 1), (rows, 1), shape]
        a, b, c, d, e, f = values = [self.value(part, min(depth, 1)) for part in parts]
        formulas = [
            f"{a.text} %*% {b.text} - {a.text} %*% {c.text}",
            f"{a.text} %*% diag({d.text}) %*% {b.text}",
            f"({a.text} * t({d.text})) %*% {b.text}",
            f"({a.text} - t({d.text})) %*% {b.text}",
            f"t(t({a.text}) + {d.text}) %*% {b.text}",
            f"{a.text} %*% t({a.text}) %*% {f.text}",
            f"{f.text} * ({e.text} %*% matrix(1, 1, {cols})) + matrix(2, {rows}, {cols})",
            f"{f.text} + {a.text} %*% matrix(1, {inner}, 1) + {f.text} ^ 3",
            f"{f.text} + diag({a.text} %*% t({a.text}))",
            f"{f.text} * ({a.text} %*% {b.text})",
            f"{f.text} * rowSums({a.text} %*% {b.text}) + colSums({a.text} %*% {c.text})",
            f"{f.text} + rowSums(({f.text} - {e.text}) ^ 2) - colSums(abs({f.text} + 1))",
            f"{f.text} + sum(({b.text} - {d.text}) ^ 2) + trace({a.text} %*% t({a.text}))",
            f"-{a.text} %*% ({b.text} * {d.text}) / 2",
            f"t({d.text} + t({a.text})) %*% t(t({b.text}) - 1)",
            f"{f.text} + diag({e.text}) %*% {f.text} * 1 + 0",
        ]
        largest = max(1, *[x.bound for x in values])
        bits = 3 * max(x.bits for x in values)
        return Expression(
            f"({self.random.choice(formulas)})",
            4 * (inner + 1) * (rows + cols + 1) * largest**3,
            bits,
        )

    def transpose(self, shape, depth):
        x = self.value(shape[::-1], depth)
        return x._replace(text=f"t({x.text})")

    def slice(self, shape, depth):
        whole = [max(size, self.size()) for size in shape]
        if 0 in shape:
            return None
        starts = [
            self.random.randint(1, w - size + 1) for w, size in zip(whole, shape, strict=True)
        ]
        ranges = [
            "" if w == size else f"{start}:{start + size - 1}"
            for w, size, start in zip(whole, shape, starts, strict=True)
        ]
        x = self.value(tuple(whole), depth)
        return x._replace(text=f"({x.text})[{', '.join(ranges)}]")

    def pick(self, _, depth):
        rows, cols = self.matrix_shape()
        if not rows or not cols:
            return None
        x = self.value((rows, cols), depth)
        row, col = self.random.randint(1, rows), self.random.randint(1, cols)
        return x._replace(text=f"as.scalar(({x.text})[{row}, {col}])")

    def diagonal(self, shape, depth):
        rows, cols = shape
        if not rows or cols not in (1, rows):
            return None
        x = self.value((rows, rows if cols == 1 else 1), depth)
        return x._replace(text=f"diag({x.text})")
